// How products are shared among many cores. Workers are simulated on a clock of their own, on which
// a task takes as long as it has outputs.
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "backends/cpu/job.h"
#include "support.h"

static const int worker_counts[] = {8, 12, 24, 64, 96, 128};
static const int64_t shapes[][2] = {{256, 2048},  {768, 2048},   {1003, 2816},
                                    {4096, 4096}, {4096, 14336}, {128256, 4096}};
static const int64_t batches[] = {1, 5, 16, 100, 512, 2048};

// As the widest kernels are, whatever this CPU runs.
static const tm_format format = {64, NULL};
static const tm_kernel dot = {.format = &format, .rows = 16, .columns = TM_PANEL};
static const tm_kernel tile = {.format = &format, .rows = 6, .columns = TM_WIDEST_PANEL};

static tm_job plan(const tunemul_product *product, const tm_routing *routing, int workers) {
    const int64_t rows = routing ? routing->most_rows : product->m;
    return tm_job_plan(&(tm_blocking){rows <= 5 ? &dot : &tile, 64}, product, routing, workers);
}

typedef double speed_of(int worker);
static double even(int worker) { return worker >= 0; }
static double half_are_slow(int worker) { return worker % 8 < 4 ? 1 : 0.5; }
static double neighbours_differ(int worker) { return worker % 2 ? 1 : 0.7; }
static double one_is_descheduled(int worker) { return worker != 1; }

// The share of the workers' time that goes into the job, until its last task ends. `takers`, unless
// it is NULL, gets the worker of each task.
static double efficiency(const tm_job *job, speed_of *speed, int *takers) {
    static tm_task_range ranges[128];
    tm_task_cursor cursors[128];
    double clocks[128], end = 0, speeds = 0;
    int64_t outputs = 0, index;
    tm_tasks_split(ranges, job->workers, tm_job_tasks(job));
    for (int worker = 0; worker < job->workers; worker++) {
        cursors[worker] =
            (tm_task_cursor){.ranges = ranges, .workers = job->workers, .worker = worker};
        clocks[worker] = speed(worker) > 0 ? 0 : INFINITY;
        speeds += speed(worker);
    }
    for (;;) {
        int idle = 0;
        for (int worker = 1; worker < job->workers; worker++)
            if (clocks[worker] < clocks[idle]) idle = worker;
        if (!tm_tasks_take(&cursors[idle], &index)) break;
        if (takers) takers[index] = idle;
        const tm_task task = tm_job_task(job, index);
        outputs += task.columns * tm_max(task.rows, 0);
        clocks[idle] += (double)(task.columns * tm_max(task.rows, 0)) / speed(idle);
        end = fmax(end, clocks[idle]);
    }
    REQUIRE(outputs == job->all_rows * job->product->n);
    return (double)outputs / speeds / end;
}

static void no_core_is_left_idle(void **state) {
    (void)state;
    for (size_t i = 0; i < TM_COUNT(worker_counts) * TM_COUNT(shapes) * TM_COUNT(batches); i++) {
        const int workers = worker_counts[i % TM_COUNT(worker_counts)];
        const int64_t *shape = shapes[i / TM_COUNT(worker_counts) % TM_COUNT(shapes)];
        const int64_t m = batches[i / TM_COUNT(worker_counts) / TM_COUNT(shapes)];
        const tunemul_product product =
            tunemul_dense_product(TUNEMUL_Q4_K, m, shape[0], shape[1], NULL, NULL, NULL);
        const tm_job job = plan(&product, NULL, workers);
        set_case("%" PRId64 " x %" PRId64 ", batch %" PRId64 ", %d workers", shape[0], shape[1], m,
                 workers);
        // Only a product with too few tiles, or too little work to wake them for, leaves some out.
        const int64_t tiles =
            tm_ceil_div(product.n, job.kernel->columns) * tm_ceil_div(m, job.kernel->rows);
        assert_int_equal(job.workers,
                         tm_min(tm_min(workers, tiles), m * product.n * product.k >> 16));
        // With a task each, the last costs a slow core as much as all the rest.
        const bool is_large = product.n / job.kernel->columns * tm_ceil_div(m, 100) >= 4 * workers;
        speed_of *const speeds[] = {even, half_are_slow, one_is_descheduled};
        for (size_t s = 0; s < TM_COUNT(speeds); s++) {
            const double used = efficiency(&job, speeds[s], NULL);
            if (used < (is_large ? 0.75 : 0.4)) FAIL("speeds %zu: only %.2f is used", s, used);
        }
    }
    clear_case();
}

// Every output of a worker's own range lies in its share of the columns, give or take a task's.
static void assert_workers_keep_their_rows(const tm_job *job, int workers) {
    static tm_task_range ranges[128];
    assert_int_equal(job->workers, workers);
    tm_tasks_split(ranges, workers, tm_job_tasks(job));
    const int64_t n = job->product->n, slack = 2 * job->task_columns;
    for (int worker = 0; worker < workers; worker++) {
        // A slice of the experts is as wide as a share, and a range may begin in the one before.
        const int64_t spill = job->routing ? n / workers : 0;
        for (int64_t index = ranges[worker].first; index < ranges[worker].end; index++) {
            const tm_task task = tm_job_task(job, index);
            REQUIRE(task.first_column >= n * worker / workers - slack - spill);
            REQUIRE(task.first_column <= n * (worker + 1) / workers + slack + spill);
        }
    }
}

static void a_worker_reads_the_same_rows_at_every_batch(void **state) {
    (void)state;
    for (size_t i = 0; i < TM_COUNT(worker_counts) * TM_COUNT(batches); i++) {
        const int workers = worker_counts[i / TM_COUNT(batches)];
        const tunemul_product product = tunemul_dense_product(
            TUNEMUL_Q4_K, batches[i % TM_COUNT(batches)], 14336, 4096, NULL, NULL, NULL);
        const tm_job job = plan(&product, NULL, workers);
        assert_workers_keep_their_rows(&job, workers);
    }
}

static void a_worker_reads_the_same_rows_of_whichever_experts_are_used(void **state) {
    (void)state;
    static const int64_t used[] = {6, 8, 37};
    const tunemul_product product =
        tunemul_dense_product(TUNEMUL_Q4_K, 1, 779, 2048, NULL, NULL, NULL);
    for (size_t i = 0; i < TM_COUNT(worker_counts) * TM_COUNT(used); i++) {
        const int workers = worker_counts[i / TM_COUNT(used)];
        tm_group groups[37];
        tm_routing routing = {.groups = groups, .group_count = used[i % TM_COUNT(used)]};
        // Popular experts come first, which leaves the first workers all the work if ranges follow
        // them.
        for (int64_t g = 0; g < routing.group_count; g++) {
            groups[g] =
                (tm_group){g, routing.route_count, routing.group_count > 8 ? 200 / (g + 1) : 1};
            routing.route_count += groups[g].rows;
        }
        routing.most_rows = groups[0].rows;
        const tm_job job = plan(&product, &routing, workers);
        set_case("%" PRId64 " experts, %d workers", routing.group_count, workers);
        assert_workers_keep_their_rows(&job, workers);
        const double share = efficiency(&job, even, NULL);
        if (share < 0.45) FAIL("only %.2f is used", share);
    }
    clear_case();
}

static hwloc_obj_t node_of_core(hwloc_topology_t hardware, int core) {
    hwloc_obj_t holder = hwloc_get_obj_by_type(hardware, HWLOC_OBJ_CORE, (unsigned)core);
    while (holder->memory_arity == 0) holder = holder->parent;
    return holder;
}

// Worker w is on core w, as OMP_PROC_BIND=close has it, and a row lives on the node that first read
// it.
static void rows_stay_on_their_numa_node(void **state) {
    (void)state;
    static const char *const machines[] = {"pack:2 [numa] core:4 pu:2",
                                           "pack:2 [numa] core:24 pu:2",
                                           "pack:2 group:4 [numa] core:16 pu:1"};
    const tunemul_product product =
        tunemul_dense_product(TUNEMUL_Q4_K, 1, 128256, 4096, NULL, NULL, NULL);
    for (size_t i = 0; i < TM_COUNT(machines); i++) {
        hwloc_topology_t hardware;
        REQUIRE(hwloc_topology_init(&hardware) == 0);
        REQUIRE(hwloc_topology_set_synthetic(hardware, machines[i]) == 0);
        REQUIRE(hwloc_topology_load(hardware) == 0);
        tm_machine machine = {0};
        tm_topology_read(hardware, hwloc_topology_get_topology_cpuset(hardware), &machine.topology);
        tm_machine_choose_threads(&machine, 0);
        const tm_job job = plan(&product, NULL, tm_machine_threads(&machine));
        assert_int_equal(job.workers, hwloc_get_nbobjs_by_type(hardware, HWLOC_OBJ_CORE));
        const int64_t tasks = tm_job_tasks(&job);
        int *first = allocate(tasks, sizeof *first), *later = allocate(tasks, sizeof *later);
        efficiency(&job, even, first);
        efficiency(&job, neighbours_differ, later);
        int64_t moved = 0;
        for (int64_t task = 0; task < tasks; task++)
            moved += node_of_core(hardware, first[task]) != node_of_core(hardware, later[task]);
        if (moved > tasks / 20)
            FAIL("%s: %" PRId64 " of %" PRId64 " moved", machines[i], moved, tasks);
        free(first);
        free(later);
        hwloc_topology_destroy(hardware);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(no_core_is_left_idle),
        TEST(a_worker_reads_the_same_rows_at_every_batch),
        TEST(a_worker_reads_the_same_rows_of_whichever_experts_are_used),
        TEST(rows_stay_on_their_numa_node),
    };
    return RUN_TESTS(tests, argc, argv);
}
