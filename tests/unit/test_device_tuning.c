// Tuning with a simulated device, on the pretend clock.
#include <math.h>
#include <stdio.h>

#include "support_device.h"
#include "support_problem.h"
#include "support_tuning.h"
#include "tune/trends.h"

#define STREAMED "simulated/plain/streamed"
#define RESIDENT "simulated/plain/resident"

static const tunemul_shape shape = {TUNEMUL_Q8_0, 16, 64};

static tunemul_context *open_with_device(const char *identity, simulation behaviour) {
    simulated = behaviour;
    simulated.memory_bytes = simulated.largest_buffer = 1 << 30;
    tunemul_context *context = open_tuner(STORE);
    add_simulated_device(context, identity);
    return context;
}

static bool is_measured(const tunemul_context *context, const char *strategy) {
    double us[TUNEMUL_STAGES];
    return tunemul_estimate(context, shape, 1, strategy, us) == TUNEMUL_OK;
}

// The CPU takes 5 ms of the pretend clock, and sending these weights 10 ms.
static void resident_weights_are_timed_apart_and_chosen_only_when_packed(void **state) {
    (void)state;
    enum { W_BYTES = 16 * 2 * 34 };
    tunemul_context *context = open_with_device("one", (simulation){.byte_us = 10});
    ASSERT_OK(tune(context, shape, (tunemul_tune_options){.max_batch = 4}));
    ASSERT_NEAR(estimated_total(context, shape, 1, STREAMED) -
                    estimated_total(context, shape, 1, RESIDENT),
                10 * W_BYTES, 1);
    ASSERT_CONTAINS(tunemul_select(context, shape, 1), "cpu/");

    problem one = problem_open(dense_layout(shape.type, 1, shape.n, shape.k), AT_END);
    problem_solve(&one, INDEPENDENT_ERRORS);
    tunemul_product four = dense_layout(shape.type, 4, shape.n, shape.k);
    four.w = one.product.w;
    tunemul_packed *packed;
    ASSERT_OK(tunemul_pack(context, &four, &packed));
    assert_null(packed->resident); // sending that much of X loses
    tunemul_packed_free(packed);

    ASSERT_OK(tunemul_pack(context, &one.product, &packed));
    one.product.packed = four.packed = packed;
    tm_call call;
    ASSERT_OK(tm_call_resolve(context, &one.product, &call));
    assert_string_equal(call.strategy->name, RESIDENT);
    ASSERT_OK(tm_call_resolve(context, &four, &call));
    ASSERT_CONTAINS(call.strategy->name, "cpu/");
    assert_null(call.product.packed);
    ASSERT_OK(tunemul_multiply(context, &one.product, NULL, 0));
    problem_check(&one);
    tunemul_packed_free(packed);
    problem_close(&one);
    tunemul_destroy(context);
}

static void times_hold_for_one_device_and_the_cpus_for_any(void **state) {
    (void)state;
    tunemul_context *context = open_with_device("one", (simulation){0});
    ASSERT_OK(tune(context, shape, (tunemul_tune_options){.max_batch = 2}));
    tunemul_destroy(context);
    context = open_with_device("one", (simulation){0});
    assert_string_equal(tunemul_select(context, shape, 1), STREAMED);
    ASSERT_OK(tunemul_validate_store(context, NULL, NULL, NULL));
    tunemul_destroy(context);
    context = open_with_device("two", (simulation){0});
    ASSERT_CONTAINS(tunemul_select(context, shape, 1), "cpu/");
    assert_true(is_tuned(context, shape) && !is_measured(context, STREAMED));
    ASSERT_FAILS(tunemul_validate_store(context, NULL, NULL, NULL), TUNEMUL_STALE,
                 "measured on 'one', and here runs on 'two'");
    tunemul_destroy(context);
    assert_int_equal(stored_batch(shape), 2);
}

static void a_cpu_device_is_tuned_only_on_request(void **state) {
    (void)state;
    tunemul_context *context = open_with_device("one", (simulation){.is_cpu = true});
    ASSERT_OK(tune(context, shape, (tunemul_tune_options){.max_batch = 1}));
    assert_int_equal(simulated.calls, 0);
    ASSERT_OK(
        tune(context, shape, (tunemul_tune_options){.max_batch = 1, .backends = "simulated"}));
    assert_true(is_measured(context, STREAMED));
    tunemul_destroy(context);
}

static void compiling_counts_neither_as_time_nor_against_the_budget(void **state) {
    (void)state;
    tunemul_context *context = open_with_device("one", (simulation){.compile_us = 60e6});
    ASSERT_OK(tune(context, shape, (tunemul_tune_options){.max_batch = 4, .budget_seconds = 10}));
    assert_int_equal(stored_batch(shape), 4);
    ASSERT_NEAR(context->tuner.compile_seconds, 60, 0.1);
    ASSERT_NEAR(estimated_total(context, shape, 1, RESIDENT),
                estimated_total(context, shape, 4, RESIDENT), 1);
    tunemul_destroy(context);
}

static void a_device_lost_while_tuning_is_measured_the_next_time(void **state) {
    (void)state;
    const tunemul_tune_options options = {.max_batch = 4};
    tunemul_context *context = open_with_device("one", (simulation){.failing_call = 30});
    ASSERT_OK(tune(context, shape, options));
    assert_string_equal(messages, "the simulated backend failed: the simulated device is gone; "
                                  "the CPU takes over its work\n");
    assert_true(stored_batch(shape) == 4 && !is_measured(context, STREAMED));
    tunemul_destroy(context);
    context = open_with_device("one", (simulation){0});
    ASSERT_OK(tune(context, shape, options));
    assert_string_equal(tunemul_select(context, shape, 4), STREAMED);
    tunemul_destroy(context);
}

static void a_gpu_is_timed_on_more_rows_than_the_cpu(void **state) {
    (void)state;
    const tunemul_shape tall = {TUNEMUL_Q4_0, 1 << 18, 32};
    for (int is_cpu = 0; is_cpu < 2; is_cpu++) {
        tunemul_context *context = open_with_device("one", (simulation){.is_cpu = is_cpu});
        const tunemul_tune_options options = {
            .force = true, .max_batch = 1, .passes = 1, .backends = "simulated"};
        ASSERT_OK(tune(context, tall, options));
        assert_int_equal(simulated.widest, is_cpu ? tall.n / 2 : tall.n);
        tunemul_destroy(context);
    }
}

// Of a curve beside one rival, up to batch 64. Each time is a fixed part and a part for each row.
static bool is_given_up(const tm_strategy *own, double fixed, double row, const tm_strategy *rival,
                        double rival_fixed, double rival_row) {
    tm_sample samples[2][7];
    for (int i = 0; i < 7; i++) {
        samples[0][i] = (tm_sample){1 << i, {0, fixed + row * (1 << i)}, 0};
        samples[1][i] = (tm_sample){1 << i, {0, rival_fixed + rival_row * (1 << i)}, 0};
    }
    tm_curve curves[2] = {{.samples = samples[0], .count = 7, .strategy = own},
                          {.samples = samples[1], .count = 7, .strategy = rival}};
    return tm_is_hopeless(&(tm_timings){.curves = curves, .count = 2}, &curves[0], 1.5);
}

static void a_strategy_is_given_up_only_for_one_that_can_replace_it(void **state) {
    (void)state;
    tunemul_context *context = open_with_device("one", (simulation){0});
    const tm_strategies *list = &context->tuner.strategies;
    const tm_strategy *cpu = list->items[0],
                      *streamed = tm_strategies_find(list, shape.type, STREAMED);
    assert_true(is_given_up(streamed, 100, 5, cpu, 40, 1));
    assert_false(is_given_up(streamed, 5000, 0.1, cpu, 40, 1)); // it wins from batch 5512
    assert_false(is_given_up(cpu, 0, 10, streamed, 0, 1));
    assert_false(is_given_up(streamed, 0, 10, streamed->resident_twin, 0, 1));
    assert_true(is_given_up(streamed->resident_twin, 0, 10, streamed, 0, 1));
    tunemul_destroy(context);
}

static void a_driver_is_loaded_only_if_its_device_wins(void **state) {
    (void)state;
    for (int wins = 0; wins < 2; wins++) {
        simulated = (simulation){
            .memory_bytes = 1 << 30, .largest_buffer = 1 << 30, .start_us = wins ? 0 : 1e5};
        use_pretend_clock();
        tunemul_context *context = open_context((tunemul_options){.threads = 1, .store = STORE});
        context->backends[TM_FIRST_DEVICE].asleep = false;
        add_simulated_device(context, "one");
        // The store then takes the times for OpenCL's, which these tests run without.
        const tm_strategies *list = &context->tuner.strategies;
        for (size_t i = 0; i < list->count; i++)
            if (list->items[i]->device)
                snprintf(list->items[i]->stages[TUNEMUL_COMPUTE].backend, TM_NAME_BYTES, "opencl");
        ASSERT_OK(tune(context, shape, (tunemul_tune_options){.max_batch = 2, .force = true}));
        tunemul_destroy(context);
        context = open_context((tunemul_options){.threads = 1, .store = STORE});
        assert_int_equal(context->backends[TM_FIRST_DEVICE].asleep, !wins);
        if (wins)
            ASSERT_FAILS(tunemul_validate_store(context, NULL, NULL, NULL), TUNEMUL_STALE,
                         "1 mismatches; the last: the opencl backend was measured");
        else ASSERT_OK(tunemul_validate_store(context, NULL, NULL, NULL));
        tunemul_destroy(context);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(resident_weights_are_timed_apart_and_chosen_only_when_packed),
        TEST(times_hold_for_one_device_and_the_cpus_for_any),
        TEST(a_cpu_device_is_tuned_only_on_request),
        TEST(compiling_counts_neither_as_time_nor_against_the_budget),
        TEST(a_device_lost_while_tuning_is_measured_the_next_time),
        TEST(a_gpu_is_timed_on_more_rows_than_the_cpu),
        TEST(a_strategy_is_given_up_only_for_one_that_can_replace_it),
        TEST(a_driver_is_loaded_only_if_its_device_wins),
    };
    return RUN_TESTS(tests, argc, argv);
}
