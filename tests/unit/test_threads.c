// Sharing work among workers, and calls from several threads.
#include <pthread.h>
#include <stdlib.h>

#include "runtime/queue.h"
#include "support_strategies.h"

typedef struct tally {
    tm_task_range *ranges;
    int64_t tasks;
    _Atomic int *taken;
} tally;

static void take_tasks(void *argument, int worker, int workers) {
    const tally *tally = argument;
    tm_task_cursor cursor = {
        .ranges = tally->ranges, .workers = workers, .worker = worker, .tasks = tally->tasks};
    for (int64_t task; tm_tasks_take(&cursor, &task);) tally->taken[task]++;
}

static void each_task_is_taken_once(void **state) {
    (void)state;
    static const int worker_counts[] = {1, 2, 3, 7, 16, 61, 128, TM_MAX_THREADS};
    static const int64_t task_counts[] = {0, 1, 2, 5, 127, 128, 129, 100003};
    static tm_task_range ranges[TM_MAX_THREADS];
    for (size_t i = 0; i < TM_COUNT(worker_counts) * TM_COUNT(task_counts); i++) {
        const int workers = worker_counts[i / TM_COUNT(task_counts)];
        const int64_t tasks = task_counts[i % TM_COUNT(task_counts)];
        tally tally = {ranges, tasks, allocate(tasks + workers, sizeof *tally.taken)};
        memset(ranges, 0, sizeof ranges);
#pragma omp parallel for num_threads(4) schedule(static, 1)
        for (int worker = 0; worker < workers; worker++) take_tasks(&tally, worker, workers);
        for (int64_t task = 0; task < tasks + workers; task++)
            REQUIRE(tally.taken[task] == (task < tasks));
        free(tally.taken);
    }
}

static void a_worker_starts_on_its_own_range_and_then_helps(void **state) {
    (void)state;
    tm_task_range ranges[3] = {0};
    tm_task_cursor cursor = {.ranges = ranges, .workers = 3, .worker = 2, .tasks = 9};
    int64_t task = -1;
    static const int64_t order[] = {6, 7, 8, 2, 1, 0, 5, 4, 3};
    for (size_t i = 0; i < TM_COUNT(order); i++) {
        assert_true(tm_tasks_take(&cursor, &task));
        assert_int_equal(task, order[i]);
        assert_int_equal(tm_tasks_continue(&cursor), i < 2);
    }
    assert_false(tm_tasks_take(&cursor, &task));
}

static void record_workers(void *user, int workers, tunemul_task task, void *argument) {
    int *most = user;
    *most = (int)tm_max(*most, workers);
    (workers % 2 ? run_forwards : run_backwards)(NULL, workers, task, argument);
}

static void a_callers_parallel_for_gives_the_same_bits_for_any_workers(void **state) {
    (void)state;
    static const int worker_counts[] = {1, 2, 3, 16, 127, 128};
    problem problem = problem_open(dense_layout(TUNEMUL_Q4_0, 33, 2051, 128), AT_END);
    problem_solve(&problem, INDEPENDENT_ERRORS);
    char *first = allocate(problem.y.bytes, 1);
    for (size_t i = 0; i < TM_COUNT(worker_counts); i++) {
        int most = 1;
        tunemul_options options = {
            .threads = worker_counts[i], .parallel_for = record_workers, .user = &most};
        tunemul_context *context = open_context(options);
        ASSERT_OK(tunemul_multiply(context, &problem.product, NULL, 0));
        assert_in_range(most, (worker_counts[i] + 1) / 2, worker_counts[i]);
        if (i == 0) memcpy(first, problem.y.data, (size_t)problem.y.bytes);
        REQUIRE(memcmp(first, problem.y.data, (size_t)problem.y.bytes) == 0);
        problem_check(&problem);
        if (worker_counts[i] == 127) check_strategies(context, &problem);
        tunemul_destroy(context);
    }
    free(first);
    problem_close(&problem);
}

enum { CALLERS = 4, ROUNDS = 12 };

typedef struct caller {
    pthread_t thread;
    tunemul_context *context;
    problem problem;
    char *expected;
    int failures;
} caller;

static void *call_repeatedly(void *argument) {
    caller *own = argument;
    const tunemul_product *product = &own->problem.product;
    const size_t bytes = (size_t)own->problem.y.bytes;
    tunemul_product bad = *product;
    bad.type = (tunemul_type)(1000 + product->m);
    for (int round = 0; round < ROUNDS; round++) {
        memset(product->y, 0, bytes);
        own->failures += tunemul_query(own->context, &bad, NULL) != TUNEMUL_UNSUPPORTED;
        own->failures += tunemul_multiply(own->context, product, NULL, 0) != TUNEMUL_OK;
        own->failures += memcmp(product->y, own->expected, bytes) != 0;
        // Each thread has its own last error.
        const char *number = strpbrk(tunemul_last_error(), "0123456789");
        own->failures += !number || strtol(number, NULL, 10) != bad.type;
    }
    return NULL;
}

static void check_callers(const char *backend, bool in_openmp) {
    static const tunemul_type types[CALLERS] = {TUNEMUL_Q4_0, TUNEMUL_Q6_K, TUNEMUL_F16,
                                                TUNEMUL_Q5_K};
    tunemul_context *context = open_context((tunemul_options){.threads = 2, .backends = backend});
    caller callers[CALLERS];
    for (int i = 0; i < CALLERS; i++) {
        const problem problem = problem_open(dense_layout(types[i], 1 + 6 * i, 300, 512), AT_END);
        callers[i] = (caller){.context = context, .problem = problem};
        problem_solve(&callers[i].problem, INDEPENDENT_ERRORS);
        ASSERT_OK(tunemul_multiply(context, &problem.product, NULL, 0));
        callers[i].expected =
            memcpy(allocate(problem.y.bytes, 1), problem.y.data, (size_t)problem.y.bytes);
    }
    if (in_openmp) {
#pragma omp parallel for num_threads(CALLERS)
        for (int i = 0; i < CALLERS; i++) call_repeatedly(&callers[i]);
    } else {
        for (int i = 0; i < CALLERS; i++)
            REQUIRE(pthread_create(&callers[i].thread, NULL, call_repeatedly, &callers[i]) == 0);
        for (int i = 0; i < CALLERS; i++) pthread_join(callers[i].thread, NULL);
    }
    for (int i = 0; i < CALLERS; i++) {
        assert_int_equal(callers[i].failures, 0);
        problem_check(&callers[i].problem);
        problem_close(&callers[i].problem);
        free(callers[i].expected);
    }
    tunemul_destroy(context);
}

static void many_threads_may_call_one_context(void **state) {
    (void)state;
    tunemul_context *all = open_context((tunemul_options){0});
    check_callers("cpu", false);
    if (has_backend(all, "blas")) check_callers("blas", false);
    tunemul_destroy(all);
}

// There OpenMP gives the library fewer threads than it has workers.
static void calls_may_come_from_a_parallel_region(void **state) {
    (void)state;
    tunemul_context *all = open_context((tunemul_options){0});
    check_callers(has_backend(all, "blas") ? "blas" : "cpu", true);
    tunemul_destroy(all);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(each_task_is_taken_once),
        TEST(a_worker_starts_on_its_own_range_and_then_helps),
        TEST(a_callers_parallel_for_gives_the_same_bits_for_any_workers),
        TEST(many_threads_may_call_one_context),
        TEST(calls_may_come_from_a_parallel_region),
    };
    return RUN_TESTS(tests, argc, argv);
}
