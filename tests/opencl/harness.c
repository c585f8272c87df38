// Linked into the kernel harness, it leaves each context with OpenCL's strategies alone. Compiling
// every kernel for every type takes PoCL minutes, so unless TUNEMUL_TEST_ALL is set, one type meets
// every kernel and the others meet the one that compiles fastest.
#include <stdlib.h>

#include "support_opencl.h"

static bool meets(const tm_strategy *strategy, const tm_type *type) {
    // Sums in half precision have bounds, and tests, of their own.
    if (!strategy->resident_twin || strstr(strategy->name, "hgemm")) return false;
    if (getenv("TUNEMUL_TEST_ALL") || type->id == USUAL_TYPE) return true;
    return strstr(strategy->name, "fused-1x16-4x2") ||
           (strstr(strategy->name, "sgemm") && type->id == TUNEMUL_F16);
}

static void keep_only_opencl(tm_tuner *tuner) {
    tm_strategies *list = &tuner->strategies;
    for (size_t i = 0, count = list->count; i < count; i++) {
        FOR_EACH_TYPE (type) {
            if (meets(list->items[i], type))
                add_for_type(list, *list->items[i], type->id, INT64_MAX);
        }
        list->items[i]->accepts = accepts_nothing;
    }
    ASSERT_OK(tm_tuner_refresh(tuner));
}

// The linker chooses these names.
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
tunemul_context *__real_open_context(tunemul_options options);

tunemul_context *__wrap_open_context(tunemul_options options) {
    static tunemul_context *keeper; // of the programs, from one context to the next
    if (options.backends || options.isa) return __real_open_context(options);
    cmocka_set_skip_filter("every_kernel_*"); // those are about the CPU's table of kernels
    load_driver(NULL);
    options.backends = "cpu,opencl";
    options.log = fail_on_warning;
    if (!keeper) keeper = __real_open_context(options);
    tunemul_context *context = __real_open_context(options);
    keep_only_opencl(&context->tuner);
    return context;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
