// How the AMX tile is chosen, and how it shares its thread. test_kernels checks its results.
#include "../unit/support_strategies.h"
#include "devices/cpu/driver.h"
#include "simd/amx.h"

static tunemul_context *context;

static const tm_strategy *amx_strategy(tunemul_type type) {
    return tm_strategies_find(&context->tuner.strategies, type, "cpu/amx-tile-256/t1");
}

static void it_is_offered_to_the_tuner_but_is_never_a_default(void **state) {
    (void)state;
    FOR_EACH_TYPE (type) {
        const bool rounds = tm_is_quantized(type) || type->id == TUNEMUL_BF16;
        assert_int_equal(amx_strategy(type->id) != NULL, rounds && tm_is_ggml_type(type->id));
        for (int64_t m = 1; m <= 4096; m *= 4) {
            const tunemul_product product = dense_layout(type->id, m, 64, 256);
            const tm_strategy *usual =
                tm_default_strategy(&context->tuner.strategies, &product, NULL);
            assert_int_not_equal(tm_cpu_kernel(usual)->isa, TM_ISA_AMX);
        }
    }
}

static void a_hosts_shapes_are_put_back(void **state) {
    (void)state;
    const tm_matrix_shapes hosts = {.palette = 1, .row_bytes = {32, 64}, .rows = {16, 8}};
    tm_set_matrix_shapes(&hosts);
    problem problem = problem_open(dense_layout(TUNEMUL_Q4_0, 35, 33, 288), AT_END);
    problem_solve(&problem, INDEPENDENT_ERRORS);
    run_strategy(amx_strategy(TUNEMUL_Q4_0), &problem.product, AT_END);
    problem_check(&problem);
    problem_close(&problem);
    tm_matrix_shapes left;
    tm_get_matrix_shapes(&left);
    assert_memory_equal(&left, &hosts, sizeof hosts);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(it_is_offered_to_the_tuner_but_is_never_a_default),
        TEST(a_hosts_shapes_are_put_back),
    };
    clear_settings();
    context = open_context((tunemul_options){.threads = 1, .backends = "cpu"});
    REQUIRE(context->tuner.machine.isa == TM_ISA_AMX);
    const int status = RUN_TESTS(tests, argc, argv);
    tunemul_destroy(context);
    return status;
}
