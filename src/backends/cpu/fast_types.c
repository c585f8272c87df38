#include "backends/cpu/fast_types.h"

#include "backends/cpu/kernel.h"

bool tm_has_fast_kernels(tunemul_type type) {
    for (tm_isa isa = TM_ISA_GENERIC + 1; isa < TM_ISA_COUNT; isa++)
        if (tm_has_own_kernel(type, isa)) return true;
    return false;
}
