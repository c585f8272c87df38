// Linked into the kernel harness, it leaves each context with CUDA's strategies alone, and makes
// them its untuned choices.
#include "simulator/simulator.h"
#include "support_strategies.h"

// For 16-bit weights cuBLAS gets X in 16 bits too, which has bounds, and tests, of its own.
static bool meets(const tm_strategy *strategy, const tm_type *type) {
    return strategy->resident_twin &&
           (!strstr(strategy->name, "cublas") || tm_is_quantized(type) || type->id == TUNEMUL_F32);
}

static void keep_only_cuda(tm_tuner *tuner) {
    tm_strategies *list = &tuner->strategies;
    for (size_t i = 0, count = list->count; i < count; i++) {
        FOR_EACH_TYPE (type) {
            const tm_strategy own = *list->items[i];
            if (!meets(&own, type)) continue;
            const tunemul_product product = dense_layout(type->id, 1, 1, 256);
            REQUIRE(tm_strategy_accepts(&own, &product, NULL));
            add_for_type(list, own, type->id,
                         strstr(own.name, "fused") && tm_is_quantized(type) ? 8 : INT64_MAX);
        }
        list->items[i]->accepts = accepts_nothing;
    }
    REQUIRE(tm_strategies_find(list, TUNEMUL_Q4_0, "cuda/cublas/streamed"));
    ASSERT_OK(tm_tuner_refresh(tuner));
}

// The linker chooses these names.
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
tunemul_context *__real_open_context(tunemul_options options);

tunemul_context *__wrap_open_context(tunemul_options options) {
    if (options.backends || options.isa) return __real_open_context(options);
    cmocka_set_skip_filter("every_kernel_*"); // those are about the CPU's table of kernels
    options.backends = "cpu,cuda";
    options.log = fail_on_warning;
    tunemul_context *context = __real_open_context(options);
    REQUIRE(simulated_cuda.open_objects > 0); // so this is not a real driver
    keep_only_cuda(&context->tuner);
    return context;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
