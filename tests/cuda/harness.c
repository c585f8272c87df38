#include "../gpu/harness.h"

#include "simulator/simulator.h"

static void prepare(tunemul_options options) {
    tunemul_context *context = open_context(options);
    REQUIRE(simulated_cuda.open_objects > 0); // so this is not a real driver
    REQUIRE(tm_strategies_find(&context->tuner.strategies, TUNEMUL_Q4_0, "cuda/cublas/streamed"));
    tunemul_destroy(context);
}

static int64_t up_to(const tm_strategy *strategy, const tm_type *type) {
    if (strstr(strategy->name, "fused")) return tm_is_quantized(type) ? 8 : INT64_MAX;
    // For 16-bit weights cuBLAS gets X in 16 bits too, which has bounds, and tests, of its own.
    return tm_is_quantized(type) || type->id == TUNEMUL_F32 ? INT64_MAX : 0;
}

const device_harness harness = {"cpu,cuda", prepare, up_to};
