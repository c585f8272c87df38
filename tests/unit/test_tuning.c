// Measuring. The clock is a pretend one, so each strategy takes exactly as long as a test says.
#include <math.h>

#include "support_tuning.h"
#include "tune/race.h"

// The largest batch, then any other options.
#define UP_TO(...) ((tunemul_tune_options){.max_batch = __VA_ARGS__})

static const tunemul_shape shape = {TUNEMUL_Q4_0, 40, 64}, other_shape = {TUNEMUL_Q4_0, 24, 32};

static tunemul_context *open_with(mock *mocks, size_t count) {
    tunemul_context *context = open_tuner(STORE);
    for (size_t i = 0; i < count; i++) {
        forget_runs(&mocks[i]);
        register_mock(context, &mocks[i]);
    }
    return context;
}

static void stages_are_timed_and_the_fastest_is_chosen(void **state) {
    (void)state;
    mock mocks[] = {{.name = "scaling", .row_us = {100, 200}},
                    {.name = "flat", .fixed_us = {400, 400}},
                    {.name = "picky", .fixed_us = {0, 500}, .only_n = 7}};
    tunemul_context *context = open_with(mocks, 3);
    ASSERT_CONTAINS(tunemul_select(context, shape, 1), "cpu/");
    ASSERT_OK(tune(context, shape, UP_TO(6)));
    assert_int_equal(mocks[2].runs, 0);
    for (int reopened = 0; reopened < 2; reopened++) {
        for (int64_t m = 1; m <= 7; m++) {
            double us[TUNEMUL_STAGES];
            ASSERT_OK(tunemul_estimate(context, shape, m, "scaling", us));
            ASSERT_NEAR(us[TUNEMUL_PREPARE], 100.0 * (double)m, 0.01);
            ASSERT_NEAR(us[TUNEMUL_COMPUTE], 200.0 * (double)m, 0.01);
            assert_string_equal(tunemul_select(context, shape, m), m <= 2 ? "scaling" : "flat");
        }
        ASSERT_OK(tunemul_validate_store(context, NULL, NULL, NULL));
        tunemul_destroy(context);
        context = open_with(mocks, 3);
    }
    tunemul_destroy(context);
}

static void only_a_large_win_counts_while_threads_are_kept_waiting(void **state) {
    (void)state;
    mock rival = {.name = "rival"};
    tunemul_context *context = open_with(NULL, 0);
    ASSERT_OK(tune(context, shape, UP_TO(2)));
    const double usual_us = estimated_total(context, shape, 1, NULL);
    register_mock(context, &rival);
    for (int round = 0; round < 4; round++) {
        const bool waiting = round % 2, large_win = round / 2;
        pretend_waiting(waiting ? 0.5 : 0);
        rival.fixed_us[1] = usual_us * (large_win ? 0.2 : 0.7);
        ASSERT_OK(tune(context, shape, UP_TO(2, .force = true)));
        assert_int_equal(strcmp(tunemul_select(context, shape, 1), "rival") == 0,
                         large_win || !waiting);
    }
    tunemul_destroy(context);
}

static void fewer_threads_never_win_while_threads_are_kept_waiting(void **state) {
    (void)state;
    use_pretend_clock();
    tunemul_context *context = open_context(
        (tunemul_options){.threads = 2, .backends = "cpu", .parallel_for = run_backwards});
    ASSERT_OK(tune(context, shape, UP_TO(2)));
    mock rival = {.name = "rival", .fixed_us = {0, estimated_total(context, shape, 1, NULL) / 18}};
    tunemul_strategy alone = describe_mock(&rival);
    alone.threads = 1;
    ASSERT_OK(tunemul_register_strategy(context, &alone));
    for (int waiting = 0; waiting < 2; waiting++) {
        pretend_waiting(waiting ? 0.5 : 0);
        ASSERT_OK(tune(context, shape, UP_TO(2, .force = true)));
        assert_int_equal(strcmp(tunemul_select(context, shape, 1), "rival") == 0, !waiting);
    }
    tunemul_destroy(context);
}

static void a_wrong_strategy_is_rejected_however_fast(void **state) {
    (void)state;
    mock mocks[] = {{.name = "short", .fault = SKIPS_A_BLOCK},
                    {.name = "gap", .fault = SKIPS_AN_OUTPUT},
                    {.name = "failing", .fault = RETURNS_AN_ERROR},
                    {.name = "undeclared", .fault = RUNS_AN_ABSENT_STAGE},
                    {.name = "wrong-later", .fault = SKIPS_A_BLOCK, .faulty_from = 4},
                    {.name = "right", .fixed_us = {0, 500}}};
    tunemul_context *context = open_with(mocks, TM_COUNT(mocks));
    ASSERT_OK(tune(context, shape, UP_TO(8)));
    for (size_t i = 0; i + 1 < TM_COUNT(mocks); i++) ASSERT_CONTAINS(messages, mocks[i].name);
    ASSERT_CONTAINS(messages, "short is not used for q4_0 40x64: at batch 1, its result was wrong");
    assert_int_equal(mocks[0].runs, 1);
    tunemul_destroy(context);

    context = open_with(mocks, TM_COUNT(mocks));
    ASSERT_OK(tune(context, shape, UP_TO(8)));
    assert_int_equal(mocks[0].runs, 0);
    for (int64_t m = 1; m <= 8; m++)
        assert_string_equal(tunemul_select(context, shape, m), "right");
    tunemul_destroy(context);
}

// The check is on a sample, whose scatter must never pass for a fault.
static void no_built_in_strategy_is_rejected(void **state) {
    (void)state;
    use_pretend_clock();
    tunemul_context *context =
        open_context((tunemul_options){.threads = 2, .parallel_for = run_backwards});
    const tunemul_shape shapes[] = {{TUNEMUL_Q6_K, 1, 256},  {TUNEMUL_Q6_K, 8, 256},
                                    {TUNEMUL_Q6_K, 33, 512}, {TUNEMUL_Q4_K, 9, 256},
                                    {TUNEMUL_F16, 0, 8},     {TUNEMUL_F16, 8, 0}};
    const tunemul_tune_options options = UP_TO(16, .struct_size = sizeof options, .passes = 1);
    ASSERT_OK(tunemul_tune(context, shapes, TM_COUNT(shapes), &options));
    for (size_t i = 0; i < TM_COUNT(shapes); i++) {
        const tm_timings *timings = tm_timings_find(&context->tuner.timings, shapes[i]);
        REQUIRE(timings && timings->count > 0 && is_tuned(context, shapes[i]));
        for (size_t j = 0; j < timings->count; j++)
            if (timings->curves[j].rejected) FAIL("%s on shape %zu", timings->curves[j].name, i);
    }
    tunemul_destroy(context);
}

static void clear_losers_are_dropped_early(void **state) {
    (void)state;
    mock mocks[] = {{.name = "winner", .row_us = {0, 510}},
                    {.name = "close", .row_us = {0, 520}},
                    {.name = "loser", .row_us = {0, 50000}},
                    {.name = "late-bloomer", .fixed_us = {0, 20000}}};
    tunemul_context *context = open_with(mocks, TM_COUNT(mocks));
    ASSERT_OK(tune(context, shape, UP_TO(4, .passes = 9)));
    assert_int_equal(mocks[1].runs, mocks[0].runs);
    assert_int_equal(mocks[1].runs, 3 * 10);
    assert_int_equal(mocks[2].runs, 3);
    ASSERT_OK(tune(context, shape, UP_TO(128, .passes = 1)));
    assert_in_range(mocks[2].largest_batch, 8, 32);
    assert_in_range(mocks[3].largest_batch, 16, 128);
    forget_runs(&mocks[2]);
    ASSERT_OK(tune(context, shape, UP_TO(128)));
    assert_int_equal(mocks[2].runs, 0);
    tunemul_destroy(context);
}

static tunemul_status always_go_on(void *user) {
    (void)user;
    return TUNEMUL_OK;
}

static void a_stall_of_the_default_makes_no_winner_of_a_loser(void **state) {
    (void)state;
    mock mocks[] = {{.name = "default", .fixed_us = {0, 1000}, .stall_us = 90000},
                    {.name = "close", .fixed_us = {0, 1100}},
                    {.name = "loser", .fixed_us = {0, 8000}}};
    tunemul_context *context = open_with(mocks, 3);
    const tm_tuner *tuner = &context->tuner;
    tm_entrant entrants[3] = {0};
    for (size_t i = 0; i < 3; i++)
        entrants[i].strategy = tuner->strategies.items[tuner->strategies.count - 3 + i];
    tm_workload workload = {0};
    const tm_race race = {.workload = &workload,
                          .threads = &tuner->threads,
                          .logger = &tuner->logger,
                          .shape = shape,
                          .batch = 1,
                          .passes = 9,
                          .slice_scale = 1,
                          .hurry_after = INFINITY,
                          .go_on = always_go_on};
    ASSERT_OK(tm_run_race(&race, entrants, 3));
    assert_in_range(mocks[2].runs, 1, 2);
    for (size_t i = 0; i < 3; i++)
        ASSERT_NEAR(tm_stages_total(entrants[i].sample.stage_us), mocks[i].fixed_us[1], 1);
    tm_workload_free(&workload);
    tunemul_destroy(context);
}

static void measured_noise_keeps_the_default(void **state) {
    (void)state;
    tunemul_context *context = open_with(NULL, 0);
    ASSERT_OK(tune(context, shape, UP_TO(1)));
    const double usual = estimated_total(context, shape, 1, NULL);
    mock noisy = {.name = "noisy", .fixed_us = {0, 0.4 * usual}, .jitter_us = usual};
    register_mock(context, &noisy);
    ASSERT_OK(tune(context, shape, UP_TO(1)));
    assert_true(estimated_total(context, shape, 1, "noisy") < 0.98 * usual);
    ASSERT_CONTAINS(tunemul_select(context, shape, 1), "cpu/");
    tunemul_destroy(context);
}

static void a_slice_or_a_group_of_heads_is_scaled_to_the_shape(void **state) {
    (void)state;
    mock linear = {.name = "linear", .fixed_us = {300, 0}, .column_us = 1};
    tunemul_context *context = open_with(&linear, 1);
    const tunemul_shape wide = {TUNEMUL_Q4_0, 5000, 8192}, growing = {TUNEMUL_Q4_0, 0, 32};
    ASSERT_OK(tune(context, wide, UP_TO(1, .passes = 1)));
    assert_true(linear.last_n < wide.n);
    ASSERT_NEAR(estimated_total(context, wide, 1, "linear"), 300 + 5000, 0.01);
    linear.column_us = 0;
    ASSERT_OK(tune(context, growing, UP_TO(1, .passes = 1)));
    assert_int_equal(linear.last_n, 1024);
    ASSERT_NEAR(estimated_total(context, growing, 1, "linear"), 300, 0.01);
    assert_string_equal(tunemul_select(context, (tunemul_shape){TUNEMUL_Q4_0, 9, 32}, 1), "linear");
    tunemul_destroy(context);
}

static void a_second_run_measures_only_what_is_new(void **state) {
    (void)state;
    mock mocks[] = {{.name = "old", .fixed_us = {0, 600}}, {.name = "new", .fixed_us = {0, 500}}};
    tunemul_context *context = open_with(mocks, 1);
    ASSERT_OK(tune(context, shape, UP_TO(4)));
    tunemul_destroy(context);

    context = open_with(mocks, 1);
    ASSERT_OK(tune(context, shape, UP_TO(4)));
    ASSERT_OK(tune(context, shape, UP_TO(3, .effort = TUNEMUL_QUICK)));
    assert_int_equal(mocks[0].runs, 0);
    ASSERT_OK(tune(context, shape, UP_TO(16)));
    assert_int_equal(mocks[0].smallest_batch, 8);
    assert_int_equal(stored_batch(shape), 16);

    const tunemul_tune_options again[] = {UP_TO(2, .force = true),
                                          UP_TO(2, .effort = TUNEMUL_EXHAUSTIVE)};
    for (size_t i = 0; i < TM_COUNT(again); i++) {
        forget_runs(&mocks[0]);
        ASSERT_OK(tune(context, shape, again[i]));
        assert_int_equal(mocks[0].smallest_batch, 1);
        assert_int_equal(stored_batch(shape), 2);
    }
    register_mock(context, &mocks[1]);
    ASSERT_OK(tune(context, shape, UP_TO(2)));
    assert_string_equal(tunemul_select(context, shape, 1), "new");
    tunemul_destroy(context);
}

static void batches_that_a_strategy_missed_are_measured_later(void **state) {
    (void)state;
    mock fast = {.name = "fast", .fixed_us = {0, 500}};
    tunemul_context *context = open_with(&fast, 1);
    ASSERT_OK(tune(context, shape, UP_TO(2)));
    ASSERT_OK(tune(context, shape, UP_TO(8, .backends = "cpu")));
    assert_int_equal(fast.largest_batch, 2);
    ASSERT_CONTAINS(tunemul_select(context, shape, 8), "cpu/");
    ASSERT_OK(tune(context, shape, UP_TO(8)));
    assert_string_equal(tunemul_select(context, shape, 8), "fast");
    tunemul_destroy(context);
}

typedef struct stopper {
    size_t shape;
    int64_t batch;
    double done;
} stopper;

static bool go_on(void *user, size_t index, int64_t batch, double fraction_done) {
    stopper *stop = user;
    REQUIRE(fraction_done >= stop->done && fraction_done <= 1);
    stop->done = fraction_done;
    return index != stop->shape || batch != stop->batch;
}

static void an_interruption_keeps_what_was_measured(void **state) {
    (void)state;
    mock fast = {.name = "fast", .fixed_us = {0, 500}};
    tunemul_context *context = open_with(&fast, 1);
    const tunemul_shape shapes[] = {shape, other_shape, {TUNEMUL_F32, 8, 8}};
    stopper stop = {.shape = 1, .batch = 4};
    tunemul_tune_options options =
        UP_TO(8, .struct_size = sizeof options, .progress = go_on, .user = &stop);
    ASSERT_FAILS(tunemul_tune(context, shapes, 3, &options), TUNEMUL_INTERRUPTED, "interrupted");
    assert_true(stop.done > 1.0 / 3 && stop.done < 2.0 / 3);
    assert_int_equal(stored_batch(shapes[0]), 8);
    assert_int_equal(stored_batch(shapes[1]), 2);
    assert_int_equal(stored_batch(shapes[2]), 0);
    assert_string_equal(tunemul_select(context, shapes[1], 2), "fast");

    forget_runs(&fast);
    ASSERT_OK(tune(context, shapes[1], UP_TO(8)));
    assert_int_equal(fast.smallest_batch, 4);

    stop = (stopper){.batch = 2};
    options.force = true;
    ASSERT_FAILS(tune(context, shape, options), TUNEMUL_INTERRUPTED, "interrupted");
    assert_int_equal(stored_batch(shape), 8);
    tunemul_destroy(context);
}

static void a_spent_budget_ends_tuning_successfully(void **state) {
    (void)state;
    mock slow = {.name = "slow", .row_us = {0, 10e6}};
    tunemul_context *context = open_with(&slow, 1);
    ASSERT_OK(tune(context, shape, UP_TO(512, .budget_seconds = 60)));
    assert_int_equal(stored_batch(shape), 2);
    tunemul_destroy(context);
}

// While the outer tuner is at its first batch, another gets further with the same shape.
static bool tune_meanwhile(void *user, size_t index, int64_t batch, double fraction_done) {
    (void)index;
    (void)fraction_done;
    tunemul_context **other = user;
    if (*other) {
        const tunemul_shape shapes[] = {shape, other_shape};
        const tunemul_tune_options options = UP_TO(8, .struct_size = sizeof options);
        ASSERT_OK(tunemul_tune(*other, shapes, 2, &options));
        tunemul_destroy(*other);
        *other = NULL;
    }
    return batch < 4;
}

static void a_tuner_does_not_replace_the_fuller_work_of_another(void **state) {
    (void)state;
    tunemul_context *context = open_with(NULL, 0), *other = open_with(NULL, 0);
    ASSERT_FAILS(tune(context, shape, UP_TO(8, .progress = tune_meanwhile, .user = &other)),
                 TUNEMUL_INTERRUPTED, "interrupted");
    assert_int_equal(stored_batch(other_shape), 8);
    assert_int_equal(stored_batch(shape), 8);
    tunemul_destroy(context);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(stages_are_timed_and_the_fastest_is_chosen),
        TEST(fewer_threads_never_win_while_threads_are_kept_waiting),
        TEST(only_a_large_win_counts_while_threads_are_kept_waiting),
        TEST(a_wrong_strategy_is_rejected_however_fast),
        TEST(no_built_in_strategy_is_rejected),
        TEST(clear_losers_are_dropped_early),
        TEST(a_stall_of_the_default_makes_no_winner_of_a_loser),
        TEST(measured_noise_keeps_the_default),
        TEST(a_slice_or_a_group_of_heads_is_scaled_to_the_shape),
        TEST(a_second_run_measures_only_what_is_new),
        TEST(batches_that_a_strategy_missed_are_measured_later),
        TEST(an_interruption_keeps_what_was_measured),
        TEST(a_spent_budget_ends_tuning_successfully),
        TEST(a_tuner_does_not_replace_the_fuller_work_of_another),
    };
    return RUN_TESTS(tests, argc, argv);
}
