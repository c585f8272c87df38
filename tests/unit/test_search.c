// The layers that a machine is tuned on, and what each setting may do to their results.
#include "kernels/elementwise.h"
#include "search/checks.h"
#include "support_strategies.h"

static tunemul_context *context;
static tm_layer_runner runner;

static tm_core untuned(void) {
    if (!tm_op_kernels_for(context->tuner.machine.isa)) skip();
    return context->tuner.untuned_core;
}

static void no_blocking_changes_a_bit(void **state) {
    (void)state;
    static const tm_layer layers[] = {{TM_DENSE_LAYER, 1},    {TM_DENSE_LAYER, 7},
                                      {TM_EXPERTS_LAYER, 3},  {TM_LONG_ATTENTION, 1},
                                      {TM_LONG_ATTENTION, 9}, {TM_LATENT_ATTENTION, 1}};
    tm_core usual = untuned();
    usual.narrow_up_to = 24;
    for (size_t value = 0; value < TM_MOST_SETTING_VALUES; value++) {
        tm_core other = usual;
        for (size_t i = 0; i < TM_CORE_SETTINGS; i++) {
            const tm_core_setting *setting = &tm_core_settings[i];
            if (!setting->is_crossover)
                *tm_setting_in(&other, setting) = setting->values[value % setting->value_count];
        }
        for (size_t i = 0; i < TM_COUNT(layers); i++) {
            set_case("each setting's value %zu, on layer %zu", value, i);
            ASSERT_OK(tm_check_layer(&runner, layers[i], &usual, &other, true));
        }
        runner.inputs.width /= 2; // which the sanitized kernels are too slow for otherwise
        if (value < 3)
            ASSERT_OK(
                tm_check_layer(&runner, (tm_layer){TM_DENSE_LAYER, 100}, &usual, &other, true));
        runner.inputs.width *= 2;
    }
    clear_case();
}

static void assert_close_but_not_equal(tm_layer layer, const tm_core *a, const tm_core *b) {
    ASSERT_OK(tm_check_layer(&runner, layer, a, b, false));
    ASSERT_FAILS(tm_check_layer(&runner, layer, a, b, true), TUNEMUL_FAILED,
                 "it changed a layer's result");
}

static void a_crossover_changes_the_kernels_and_keeps_the_result(void **state) {
    (void)state;
    tm_core early = untuned(), late = early;
    early.quantized_dots_up_to = 8;
    late.quantized_dots_up_to = 16;
    assert_close_but_not_equal((tm_layer){TM_DENSE_LAYER, 11}, &early, &late);
    early.latent_saving = 0;
    late.latent_saving = 40;
    runner.inputs.width /= 4;
    assert_close_but_not_equal((tm_layer){TM_LATENT_ATTENTION, 128}, &early, &late);
    runner.inputs.width *= 4;
}

static void the_prompt_kernels_pass_their_check(void **state) {
    (void)state;
    tm_core core = untuned();
    core.amx_from = 17;
    ASSERT_OK(tm_check_prompt_kernels(&runner, &core));
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(no_blocking_changes_a_bit),
        TEST(a_crossover_changes_the_kernels_and_keeps_the_result),
        TEST(the_prompt_kernels_pass_their_check),
    };
    clear_settings();
    context = open_context(
        (tunemul_options){.threads = 3, .backends = "cpu", .parallel_for = run_backwards});
    context->tuner.machine.topology.cache_bytes = 0; // the least memory
    ASSERT_OK(tm_layer_runner_open(&context->tuner, &runner));
    const int status = RUN_TESTS(tests, argc, argv);
    tm_layer_runner_free(&runner);
    tunemul_destroy(context);
    return status;
}
