#include "machine/cores.h"

#include <stdatomic.h>

#include "base/size.h"
#include "base/text.h"
#include "machine/features.h"

enum { OTHER, ZEN, ZEN_5 };

static const tm_core cores[] = {
    [OTHER] = {.name = "generic", .near_bytes = 512, .cached_units = 48},
    // Measured on a Zen 3, and taken for Zen 1 to 4.
    [ZEN] = {.name = "zen3",
             .prefetches_directly = true,
             .stream_bytes = 2048,
             .cached_units = 40,
             .quantized_dots_up_to = 8,
             .float_dots_up_to = 24},
    [ZEN_5] = {.name = "zen5", .prefetches_directly = true, .cached_units = 48},
};

// Sets `core` to the CPU's own even when it fails.
tunemul_status tm_find_core(const char *name, unsigned amd_family, const tm_core **core) {
    *core = &cores[amd_family >= 26 ? ZEN_5 : amd_family >= 23 ? ZEN : OTHER];
    if (!name) return TUNEMUL_OK;
    char known[128] = "";
    for (size_t i = 0; i < TM_COUNT(cores); i++) {
        tm_append_item(known, sizeof known, cores[i].name);
        if (tm_strcasecmp(name, cores[i].name) != 0) continue;
        *core = &cores[i];
        return TUNEMUL_OK;
    }
    return TM_FAIL(TUNEMUL_INVALID, "unknown microarchitecture '%s'; TUNEMUL_CPU takes %s", name,
                   known);
}

const tm_core *tm_this_core(void) {
    static _Atomic(const tm_core *) kept; // since a virtual machine traps each question
    const tm_core *core = kept;
    if (core) return core;
    (void)tm_find_core(tm_setting(NULL, "TUNEMUL_CPU"), tm_amd_family(), &core);
    kept = core;
    return core;
}

tunemul_status tm_check_core_setting(void) {
    const tm_core *core;
    return tm_find_core(tm_setting(NULL, "TUNEMUL_CPU"), 0, &core);
}

bool tm_cpu_prefetches_directly(void) { return tm_this_core()->prefetches_directly; }
