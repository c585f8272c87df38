// Estimates and choices, from times that a store holds.
#include "support_problem.h"
#include "support_tuning.h"

static const tunemul_shape shape = {TUNEMUL_Q4_0, 48, 64};
static const stored_times example[] = {{"first", {2, 4}, {4, 8}, 0}, {"second", {4, 4}, {4, 4}, 0}};
static mock first, second;

static tunemul_context *open_with_mocks(void) {
    tunemul_context *context = open_tuner(STORE);
    register_mock(context, &first);
    register_mock(context, &second);
    return context;
}

static tunemul_context *open_with_times(tunemul_shape tuned, const stored_times *times,
                                        size_t count) {
    first = (mock){.name = "first"};
    second = (mock){.name = "second"};
    tunemul_context *writer = open_with_mocks();
    store_times(writer, tuned, times, count);
    tunemul_destroy(writer);
    return open_with_mocks();
}

static bool selects_default(const tunemul_context *context, tunemul_shape asked, int64_t batch) {
    const tunemul_product product = tm_shape_product(asked, batch);
    return tunemul_select(context, asked, batch) ==
           tm_default_strategy(&context->tuner.strategies, &product, NULL)->name;
}

static void estimates_are_linear_and_the_lowest_wins(void **state) {
    (void)state;
    tunemul_context *context = open_with_times(shape, example, 2);
    static const double totals[] = {3, 6, 9, 12, 15};
    for (int64_t m = 1; m <= 5; m++) {
        double us[TUNEMUL_STAGES];
        ASSERT_OK(tunemul_estimate(context, shape, m, "first", us));
        ASSERT_NEAR(us[TUNEMUL_PREPARE], totals[m - 1] / 3, 1e-9);
        ASSERT_NEAR(us[TUNEMUL_COMPUTE], totals[m - 1] * 2 / 3, 1e-9);
        ASSERT_NEAR(us[TUNEMUL_FINISH], 0, 0);
        ASSERT_NEAR(estimated_total(context, shape, m, "second"), 8, 1e-9);
        assert_string_equal(tunemul_select(context, shape, m), m <= 2 ? "first" : "second");
        ASSERT_NEAR(estimated_total(context, shape, m, NULL), m <= 2 ? totals[m - 1] : 8, 1e-9);
        check_multiply(context, dense_layout(shape.type, m, shape.n, shape.k), AT_END);
    }
    assert_int_equal(first.runs, 2);
    assert_int_equal(second.runs, 3);
    tunemul_destroy(context);
}

static void estimates_use_the_two_nearest_batches(void **state) {
    (void)state;
    tm_sample samples[] = {{2, {0, 10}, 0}, {4, {0, 12}, 0}, {8, {0, 32}, 0}, {16, {0, 40}, 0}};
    const tm_curve curve = {.samples = samples, .count = TM_COUNT(samples)};
    static const int64_t expected[][2] = {{1, 9},  {2, 10},  {3, 11},  {4, 12}, {5, 17},
                                          {8, 32}, {12, 36}, {16, 40}, {32, 56}};
    for (size_t i = 0; i < TM_COUNT(expected); i++)
        ASSERT_NEAR(tm_curve_estimate(&curve, expected[i][0]).total_us, (double)expected[i][1],
                    1e-9);
}

static void no_stage_is_estimated_below_zero(void **state) {
    (void)state;
    tunemul_context *context =
        open_with_times(shape, &(stored_times){"first", {1, 9}, {11, 5}, 0}, 1);
    ASSERT_NEAR(estimated_total(context, shape, 1, "first"), 0 + 11, 1e-9);
    ASSERT_NEAR(estimated_total(context, shape, 10, "first"), 41 + 0, 1e-9);
    tunemul_destroy(context);
}

static void only_a_win_beyond_the_noise_leaves_the_default(void **state) {
    (void)state;
    static const struct {
        double share, noise;
        bool wins;
    } cases[] = {{0.9, 0.01, true}, {0.9, 0.1, false}, {0.5, 0.1, true},
                 {0.99, 0, false},  {0.97, 0, true},   {1.1, 0, false}};
    for (size_t i = 0; i < TM_COUNT(cases); i++) {
        set_case("%g of the default's time, with noise %g", cases[i].share, cases[i].noise);
        const double us = cases[i].share * OTHERS_US;
        tunemul_context *context =
            open_with_times(shape, &(stored_times){"first", {0, us}, {0, us}, cases[i].noise}, 1);
        if (cases[i].wins) assert_string_equal(tunemul_select(context, shape, 2), "first");
        else assert_true(selects_default(context, shape, 2));
        tunemul_destroy(context);
    }
    clear_case();
}

static void other_shapes_and_far_batches_get_the_default(void **state) {
    (void)state;
    tunemul_context *context = open_with_times(shape, example, 2);
    const tunemul_shape others[] = {
        {TUNEMUL_Q4_1, 48, 64}, {TUNEMUL_Q4_0, 49, 64}, {TUNEMUL_Q4_0, 48, 96}};
    for (size_t i = 0; i < TM_COUNT(others); i++) {
        double us[TUNEMUL_STAGES];
        for (int64_t batch = 1; batch < 5000; batch += batch / 256 + 1)
            assert_true(selects_default(context, others[i], batch));
        ASSERT_FAILS(tunemul_estimate(context, others[i], 1, NULL, us), TUNEMUL_UNTUNED,
                     "not measured");
    }
    assert_true(selects_default(context, shape, 4096));
    tunemul_destroy(context);
}

static void a_growing_side_matches_any_length(void **state) {
    (void)state;
    tunemul_destroy(open_with_times((tunemul_shape){TUNEMUL_F16, 0, 64}, example, 2));
    tunemul_destroy(open_with_times((tunemul_shape){TUNEMUL_F16, 77, 64}, &example[1], 1));
    tunemul_context *context = open_with_times((tunemul_shape){TUNEMUL_F16, 80, 0}, example, 2);
    static const int64_t lengths[] = {0, 1, 300, 1024, 100000};
    for (size_t i = 0; i < TM_COUNT(lengths); i++) {
        const tunemul_shape keys = {TUNEMUL_F16, lengths[i], 64};
        const tunemul_shape values = {TUNEMUL_F16, 80, lengths[i]};
        const double scale = lengths[i] ? (double)lengths[i] / 1024 : 1;
        assert_string_equal(tunemul_select(context, keys, 2), "first");
        assert_string_equal(tunemul_select(context, values, 4), "second");
        // The prepare stage is declared independent of N.
        ASSERT_NEAR(estimated_total(context, keys, 2, NULL), 2 + 4 * scale, 1e-9);
        ASSERT_NEAR(estimated_total(context, values, 2, NULL), 6 * scale, 1e-9);
    }
    assert_string_equal(tunemul_select(context, (tunemul_shape){TUNEMUL_F16, 77, 64}, 2), "second");
    assert_true(selects_default(context, (tunemul_shape){TUNEMUL_F16, 300, 65}, 2));
    tunemul_destroy(context);
}

static void rows_that_share_weights_count_as_one_batch(void **state) {
    (void)state;
    tunemul_context *context = open_with_times(shape, example, 2);
    tunemul_product layout = dense_layout(shape.type, 1, shape.n, shape.k);
    layout.batches[0] = 4;
    layout.x_strides.batch[0] = layout.x_strides.row;
    layout.y_strides.batch[0] = layout.y_strides.row;
    check_multiply(context, layout, AT_END);
    assert_int_equal(second.runs, 1);
    tunemul_destroy(context);
}

static void a_declined_matmul_is_named_and_run_as_the_default(void **state) {
    (void)state;
    tunemul_context *context = open_with_times((tunemul_shape){TUNEMUL_F16, 0, 64}, example, 2);
    first.only_n = TM_GROWING_LENGTH;
    const tunemul_shape shorter = {TUNEMUL_F16, 512, 64};
    check_multiply(context, dense_layout(shorter.type, 1, shorter.n, shorter.k), AT_END);
    assert_int_equal(first.runs, 0);
    assert_true(selects_default(context, shorter, 1));
    ASSERT_NEAR(estimated_total(context, shorter, 1, NULL), OTHERS_US / 2.0, 1e-9);
    tunemul_destroy(context);
}

static void a_chosen_strategy_that_fails_is_named(void **state) {
    (void)state;
    tunemul_context *context = open_with_times(shape, example, 2);
    problem problem = problem_open(dense_layout(shape.type, 1, shape.n, shape.k), AT_END);
    first.fault = RETURNS_AN_ERROR;
    ASSERT_FAILS(tunemul_multiply(context, &problem.product, NULL, 0), TUNEMUL_FAILED, "first");
    first.fault = RUNS_AN_ABSENT_STAGE;
    ASSERT_FAILS(tunemul_multiply(context, &problem.product, NULL, 0), TUNEMUL_FAILED, "absent");
    problem_close(&problem);
    tunemul_destroy(context);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(estimates_are_linear_and_the_lowest_wins),
        TEST(estimates_use_the_two_nearest_batches),
        TEST(no_stage_is_estimated_below_zero),
        TEST(only_a_win_beyond_the_noise_leaves_the_default),
        TEST(other_shapes_and_far_batches_get_the_default),
        TEST(a_growing_side_matches_any_length),
        TEST(rows_that_share_weights_count_as_one_batch),
        TEST(a_declined_matmul_is_named_and_run_as_the_default),
        TEST(a_chosen_strategy_that_fails_is_named),
    };
    return RUN_TESTS(tests, argc, argv);
}
