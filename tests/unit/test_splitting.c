// Which workers get which rows of the weights. They are simulated on a clock of their own, on which
// a task takes as long as it has outputs.
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "ops/matmul.h"
#include "support.h"

enum { MOST_WORKERS = 128 };
static const int worker_counts[] = {8, 12, 24, 64, 96, 128};
static const int64_t batches[] = {1, 5, 16, 100, 512, 2048};

// As the widest kernels are, whatever this CPU runs.
static const tm_format format = {64, NULL};
static const tm_kernel dot = {.format = &format, .rows = 16, .columns = TM_PANEL};
static const tm_kernel tile = {.format = &format, .rows = 6, .columns = TM_WIDEST_PANEL};

static tm_blocking blocking_of(const tm_kernel *kernel) {
    const tm_core *core;
    ASSERT_OK(tm_find_core("generic", 0, TM_ISA_GENERIC, &core));
    return (tm_blocking){kernel, core, .is_wide = true};
}

static tm_matmul plan(int64_t m, int64_t n, int workers) {
    tm_matmul matmul = {.product =
                            tunemul_dense_product(TUNEMUL_Q4_K, m, n, 4096, NULL, NULL, NULL),
                        .blockings = {blocking_of(m <= 5 ? &dot : &tile)},
                        .x_format = &format};
    tm_matmul_plan(&matmul, workers);
    return matmul;
}

typedef double speed_of(int worker);
static double even(int worker) { return worker >= 0; }
static double half_are_slow(int worker) { return worker % 8 < 4 ? 1 : 0.5; }
static double last_are_slow(int worker) { return worker < 8 ? 1 : 0.5; }
static double fives_differ(int worker) { return worker % 5 ? 1 : 0.7; }
static double one_is_descheduled(int worker) { return worker != 1; }

// The share of the workers' time that goes into the job, until its last task ends. `takers`, unless
// it is NULL, gets the worker that takes each panel of the first matrix's weights.
static double efficiency(const tm_matmul *matmul, speed_of *speed, const _Atomic uint8_t *nodes,
                         int *takers) {
    static tm_task_range ranges[MOST_WORKERS];
    tm_task_cursor cursors[MOST_WORKERS] = {0};
    double clocks[MOST_WORKERS] = {0}, end = 0, speeds = 0;
    int64_t outputs = 0, index;
    memset(ranges, 0, sizeof ranges);
    for (int worker = 0; worker < matmul->workers; worker++) {
        cursors[worker] = tm_matmul_tasks(
            matmul, &(tm_worker){.index = worker, .ranges = ranges, .nodes = nodes});
        clocks[worker] = speed(worker) > 0 ? 0 : INFINITY;
        speeds += speed(worker);
    }
    for (;;) {
        int idle = 0;
        for (int worker = 1; worker < matmul->workers; worker++)
            if (clocks[worker] < clocks[idle]) idle = worker;
        if (isinf(clocks[idle])) break;
        if (!tm_tasks_take(&cursors[idle], &index)) {
            clocks[idle] = INFINITY;
            continue;
        }
        const tm_task task = tm_matmul_task(matmul, &cursors[idle], index);
        for (int64_t at = 0; takers && task.group.matrix == 0 && at < task.columns; at += TM_PANEL)
            takers[(task.first_column + at) / TM_PANEL] = idle;
        outputs += task.columns * task.group.rows;
        clocks[idle] += (double)(task.columns * task.group.rows) / speed(idle);
        end = fmax(end, clocks[idle]);
    }
    const tunemul_product *product = &matmul->product;
    REQUIRE(outputs == product->m * product->batches[0] * product->n);
    return (double)outputs / speeds / end;
}

static void slow_cores_take_less(void **state) {
    (void)state;
    speed_of *const speeds[] = {half_are_slow, last_are_slow, one_is_descheduled};
    for (size_t i = 0; i < TM_COUNT(worker_counts) * TM_COUNT(batches); i++) {
        const int workers = worker_counts[i / TM_COUNT(batches)];
        const tm_matmul matmul = plan(batches[i % TM_COUNT(batches)], 128256, workers);
        set_case("batch %" PRId64 ", %d workers", matmul.product.m, workers);
        for (size_t s = 0; s < TM_COUNT(speeds); s++) {
            const double used = efficiency(&matmul, speeds[s], NULL, NULL);
            if (used < 0.85) FAIL("speeds %zu: only %.2f is used", s, used);
        }
    }
    clear_case();
}

// Each panel is read by a worker whose share of the columns it is in, give or take a task or two.
static void assert_workers_keep_their_rows(const tm_matmul *matmul, const _Atomic uint8_t *nodes) {
    const int64_t n = matmul->product.n, workers = matmul->workers;
    const int64_t slack = 2 * matmul->task_columns + n / workers;
    static tm_task_range ranges[MOST_WORKERS];
    memset(ranges, 0, sizeof ranges);
    for (int worker = 0; worker < workers; worker++) {
        tm_task_cursor cursor = tm_matmul_tasks(
            matmul, &(tm_worker){.index = worker, .ranges = ranges, .nodes = nodes});
        REQUIRE(tm_tasks_visit(&cursor));
        for (int64_t index = cursor.first; index < cursor.first + cursor.size; index++) {
            const tm_task task = tm_matmul_task(matmul, &cursor, index);
            REQUIRE(task.first_column >= n * worker / workers - slack);
            REQUIRE(task.first_column <= n * (worker + 1) / workers + slack);
        }
    }
}

static void a_worker_reads_the_same_rows_at_every_batch(void **state) {
    (void)state;
    for (size_t i = 0; i < TM_COUNT(worker_counts) * TM_COUNT(batches); i++) {
        const tm_matmul matmul =
            plan(batches[i % TM_COUNT(batches)], 14336, worker_counts[i / TM_COUNT(batches)]);
        assert_workers_keep_their_rows(&matmul, NULL);
    }
}

// Popular experts come first, which would leave the first workers most of the work.
static tm_matmul plan_experts(int64_t tokens, int64_t slots, int workers) {
    const tm_expert_ids ids = {64, tokens, slots, 4 * slots, 4};
    int32_t *chosen = allocate(tokens * slots, sizeof *chosen);
    for (int64_t i = 0; i < tokens * slots; i++)
        chosen[i] = (int32_t)(i % slots + (i / slots) * (i / slots) * 56 / (tokens * tokens));
    tm_routing *routing = allocate(tm_routing_bytes(&ids), 1);
    tm_route_tokens(&ids, (const char *)chosen, routing);
    free(chosen);
    tm_matmul matmul = {.product =
                            tunemul_dense_product(TUNEMUL_Q4_K, slots, 779, 2048, NULL, NULL, NULL),
                        .experts = true,
                        .routing = routing,
                        .blockings = {blocking_of(tokens == 1 ? &dot : &tile)}};
    matmul.product.batches[0] = tokens;
    matmul.product.w_batches[0] = ids.experts;
    tm_matmul_plan(&matmul, workers);
    return matmul;
}

static void on_numa_a_worker_reads_the_same_rows_of_whichever_experts_are_used(void **state) {
    (void)state;
    static const _Atomic uint8_t nodes[MOST_WORKERS];
    for (size_t i = 0; i < 2 * TM_COUNT(worker_counts); i++) {
        const tm_matmul matmul = plan_experts(1, i % 2 ? 6 : 8, worker_counts[i / 2]);
        assert_workers_keep_their_rows(&matmul, nodes);
        REQUIRE(efficiency(&matmul, even, nodes, NULL) > 0.7);
        free((void *)matmul.routing);
    }
}

static void popular_experts_are_shared_evenly(void **state) {
    (void)state;
    for (size_t i = 0; i < 4; i++) {
        const tm_matmul matmul = plan_experts(512, 8, worker_counts[i]);
        const double used = efficiency(&matmul, even, NULL, NULL);
        if (used < 0.8) FAIL("%d workers: only %.2f is used", worker_counts[i], used);
        free((void *)matmul.routing);
    }
}

// A row lives on the node that first read it. Threads may fill one node after another, or be dealt
// to them in turn, as under llama.cpp's --numa distribute.
static void rows_stay_on_their_numa_node(void **state) {
    (void)state;
    enum { N = 128256, PANELS = N / TM_PANEL };
    static const int machines[][2] = {{2, 8}, {2, 24}, {8, 16}}; // nodes, and cores on each
    static int first[PANELS], later[PANELS];
    for (size_t i = 0; i < 2 * TM_COUNT(machines); i++) {
        const int node_count = machines[i / 2][0], cores = machines[i / 2][1];
        _Atomic uint8_t nodes[MOST_WORKERS];
        for (int worker = 0; worker < node_count * cores; worker++)
            nodes[worker] = (uint8_t)(i % 2 ? worker % node_count : worker / cores);
        const tm_matmul matmul = plan(1, N, node_count * cores);
        efficiency(&matmul, even, nodes, first);
        efficiency(&matmul, fives_differ, nodes, later);
        int moved = 0;
        for (int panel = 0; panel < PANELS; panel++)
            moved += nodes[first[panel]] != nodes[later[panel]];
        if (moved > PANELS / 20) FAIL("machine %zu: %d of %d moved", i, moved, PANELS);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(slow_cores_take_less),
        TEST(a_worker_reads_the_same_rows_at_every_batch),
        TEST(on_numa_a_worker_reads_the_same_rows_of_whichever_experts_are_used),
        TEST(popular_experts_are_shared_evenly),
        TEST(rows_stay_on_their_numa_node),
    };
    return RUN_TESTS(tests, argc, argv);
}
