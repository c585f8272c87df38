// Compiling every kernel for every type takes PoCL minutes, so unless TUNEMUL_TEST_ALL is set, one
// type meets every kernel and the others meet the one that compiles fastest.
#include "../gpu/harness.h"

#include <stdlib.h>

#include "support_opencl.h"

static void prepare(tunemul_options options) {
    static tunemul_context *keeper; // of the programs, from one context to the next
    load_driver(NULL);
    if (!keeper) keeper = open_context(options);
}

static bool meets(const tm_strategy *strategy, const tm_type *type) {
    // Sums in half precision have bounds, and tests, of their own.
    if (strstr(strategy->name, "hgemm")) return false;
    if (getenv("TUNEMUL_TEST_ALL") || type->id == USUAL_TYPE) return true;
    return strstr(strategy->name, "fused-1x16-4x2") ||
           (strstr(strategy->name, "sgemm") && type->id == TUNEMUL_F16);
}

static int64_t up_to(const tm_strategy *strategy, const tm_type *type) {
    return meets(strategy, type) ? INT64_MAX : 0;
}

const device_harness harness = {"cpu,opencl", prepare, up_to};
