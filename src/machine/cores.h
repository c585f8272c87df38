// What the kernels do differently on each microarchitecture, beyond its instruction set.
#pragma once

#include "base/status.h"

typedef struct tm_core {
    const char *name;
    // Weights are asked straight into the first-level cache, not by way of the second. Intel's
    // cores have few buffers at that level, and go further with the stop.
    bool prefetches_directly;
    // Otherwise a dot kernel asks for them again, this far before it reads them.
    int near_bytes;
    // How far ahead it asks where it reads in one stream. With 0, a whole panel.
    int stream_bytes;
    // Units of X, over all its rows, that stay in the first-level cache beside passing weights.
    int cached_units;
    // On AVX2, the last batch of any quantized dot kernel, and that of f16's and f32's. With 0,
    // each kernel's own stands.
    int quantized_dots_up_to, float_dots_up_to;
} tm_core;

// The one with this name or, if that is NULL, that of a CPU of this tm_amd_family.
tunemul_status tm_find_core(const char *name, unsigned amd_family, const tm_core **core);

// That which TUNEMUL_CPU names, or else this CPU's. It is found once for a process.
const tm_core *tm_this_core(void);

// Fails if TUNEMUL_CPU is set, and names none.
tunemul_status tm_check_core_setting(void);
