// Sharing a time limit among cases, on an engine whose speed is known.
#include <math.h>
#include <stdlib.h>

#include "profiler/rounds.h"
#include "support.h"
#include "support_system.h"

enum { CASES = 12 };

static struct {
    double gflops, compile_seconds;
    double slowing; // the share of its speed that it loses each second
    bool stalls;    // in two of every three turns at batch 1
    int64_t failing_run, runs, open_jobs;
} machine;

typedef struct job {
    const tm_work *work;
    bool has_run;
    int64_t runs;
} job;

static tunemul_status prepare(tm_probe_engine *engine, tm_work *work, void **made) {
    (void)engine;
    job *new_job = *made = allocate(1, sizeof(job));
    new_job->work = work;
    machine.open_jobs++;
    return work->type == TUNEMUL_BF16 ? TM_FAIL(TUNEMUL_UNSUPPORTED, "not that") : TUNEMUL_OK;
}

static tunemul_status run(void *made, double *seconds) {
    job *job = made;
    const tm_work *work = job->work;
    if (++machine.runs == machine.failing_run) return TM_FAIL(TUNEMUL_FAILED, "it broke");
    make_readings_free(1);
    const double speed = 1e9 * machine.gflops * (1 - machine.slowing * tm_now());
    *seconds = (double)(2 * work->repeats * work->batch * work->n * work->k) / speed +
               (job->has_run ? 0 : machine.compile_seconds);
    if (machine.stalls && job->runs++ % 3 > 0 && work->batch == 1) *seconds *= 5;
    job->has_run = true;
    pass_time(1e6 * *seconds);
    return TUNEMUL_OK;
}

static void release(void *made) {
    machine.open_jobs--;
    free(made);
}

static tm_probe_engine engine = {.prepare = prepare, .run = run, .release = release};
static tm_case cases[CASES];

// Batches 1 and 512 alternate, and the last four cases are optional.
static void set_up(double gflops) {
    use_pretend_clock();
    memset(&machine, 0, sizeof machine);
    machine.gflops = gflops;
    engine.compiles = false;
    for (size_t i = 0; i < CASES; i++)
        cases[i] = (tm_case){.engine = &engine,
                             .work = {.batch = i % 2 ? TM_PROMPT_BATCH : 1, .n = 4096, .k = 4096},
                             .priority = i < CASES - 4 ? TM_ESSENTIAL : TM_OPTIONAL};
}

static void measure(double seconds) {
    ASSERT_OK(tm_measure_cases(cases, CASES, 11, seconds, &(tm_watch){.end = seconds}));
    REQUIRE(tm_now() < seconds + 0.05);
    assert_int_equal(machine.open_jobs, 0);
    for (size_t i = 0; i < CASES; i++)
        REQUIRE(tm_rate_is_known(&cases[i].rate) != (cases[i].rate.missing[0] != '\0'));
}

static void any_speed_is_measured_in_time(void **state) {
    (void)state;
    for (int power = 0; power < 6; power++) {
        const double gflops = 3 * pow(10, power);
        set_case("%g GFLOPS", gflops);
        set_up(gflops);
        measure(10);
        for (size_t i = 0; i < CASES; i++) {
            ASSERT_NEAR(cases[i].rate.median, gflops, gflops * 1e-3);
            ASSERT_NEAR(cases[i].rate.spread, 0, 1e-9);
        }
        assert_int_equal(cases[1].work.n == 4096, gflops > 100);
        assert_int_equal(cases[0].work.repeats > 1, gflops > 10);
    }
    clear_case();
}

static void stalled_turns_are_left_out(void **state) {
    (void)state;
    set_up(300);
    machine.stalls = true;
    measure(20);
    for (size_t i = 0; i < CASES; i++) ASSERT_NEAR(cases[i].rate.median, 300, 1);
}

static void drift_falls_on_all_cases_alike(void **state) {
    (void)state;
    set_up(200);
    machine.slowing = 0.05; // to half its speed
    measure(10);
    const tm_rate *first = &cases[0].rate, *last = &cases[CASES - 5].rate;
    ASSERT_NEAR(last->median / first->median, 1, 0.05);
    REQUIRE(first->median < 180 && first->spread > 0.05);
}

static void compiling_is_not_timed_and_costs_the_optional_cases_first(void **state) {
    (void)state;
    set_up(1000);
    engine.compiles = true;
    machine.compile_seconds = 0.35;
    measure(10);
    for (size_t i = 0; i < CASES - 4; i++) ASSERT_NEAR(cases[i].rate.median, 1000, 1);
    assert_string_equal(cases[CASES - 1].rate.missing, "the time ran out");
}

static void a_failure_costs_one_case(void **state) {
    (void)state;
    for (int64_t failing = 1; failing < 100; failing += 7) {
        set_up(1000);
        cases[2].work.type = TUNEMUL_BF16;
        machine.failing_run = failing;
        measure(10);
        int known = 0, broken = 0;
        for (size_t i = 0; i < CASES; i++) {
            known += tm_rate_is_known(&cases[i].rate);
            broken += strcmp(cases[i].rate.missing, "it broke") == 0;
        }
        assert_string_equal(cases[2].rate.missing, "not that");
        REQUIRE(known == CASES - 2 && broken == 1);
    }
}

static bool stop_halfway(void *user, double fraction_done) {
    (void)user;
    return fraction_done < 0.5;
}

static void it_can_be_stopped(void **state) {
    (void)state;
    set_up(100);
    ASSERT_FAILS(tm_measure_cases(cases, CASES, 11, 4, &(tm_watch){0, 4, stop_halfway, NULL}),
                 TUNEMUL_INTERRUPTED, "interrupted");
    REQUIRE(tm_now() < 2.2 && machine.open_jobs == 0);
}

static void a_rate_is_a_median_with_its_spread(void **state) {
    (void)state;
    tm_rate rate;
    tm_rate_set(&rate, (double[]){1000, 90, 100, 1, 110}, 5);
    ASSERT_NEAR(rate.median, 100, 0);
    ASSERT_NEAR(rate.spread, 0.1, 0);
    tm_rate_set(&rate, (double[]){0.000123456}, 1);
    REQUIRE(rate.median == 0.0001235 && isnan(rate.spread));
    tm_rate_set(&rate, (double[]){INFINITY}, 1);
    ASSERT_CONTAINS(rate.missing, "clock");
}

static void each_kind_of_work_has_its_unit(void **state) {
    (void)state;
    static const double in_a_microsecond[] = {[TM_WORK_MATMUL] = 2 * 3 * 5 * 32,
                                              [TM_WORK_EXPERTS] = 2 * 3 * 5 * 32 * 8,
                                              [TM_WORK_ATTENTION] = 4 * 3 * 5 * 32 * 32,
                                              [TM_WORK_ELEMENTWISE] = 10 * 3 * 32 * 4,
                                              [TM_WORK_UPLOAD] = 5 * 34,
                                              [TM_WORK_READ] = 5 * 34,
                                              [TM_WORK_NODE] = 1000,
                                              [TM_WORK_GRAPH] = 1000,
                                              [TM_WORK_LOOKUP] = 1000};
    tm_work work = {.type = TUNEMUL_Q8_0,
                    .batch = 3,
                    .n = 5,
                    .k = 32,
                    .heads = 32,
                    .kv_heads = 4,
                    .repeats = 7};
    for (work.kind = 0; work.kind < TM_COUNT(in_a_microsecond); work.kind++)
        ASSERT_NEAR(1000 * tm_work_rate(&work, 7e-6), in_a_microsecond[work.kind], 1e-6);
    work.kind = TM_WORK_ATTENTION;
    assert_int_equal(tm_work_bytes(&work), 2 * 4 * 5 * 34);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(any_speed_is_measured_in_time),
        TEST(stalled_turns_are_left_out),
        TEST(drift_falls_on_all_cases_alike),
        TEST(compiling_is_not_timed_and_costs_the_optional_cases_first),
        TEST(a_failure_costs_one_case),
        TEST(it_can_be_stopped),
        TEST(a_rate_is_a_median_with_its_spread),
        TEST(each_kind_of_work_has_its_unit),
    };
    return RUN_TESTS(tests, argc, argv);
}
