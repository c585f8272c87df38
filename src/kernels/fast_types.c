#include "kernels/fast_types.h"

#include "kernels/matmul.h"

bool tm_has_own_kernels(tunemul_type type, tm_isa isa) {
    bool has_dot = false, has_tile = false;
    for (const tm_kernel *const *kernel = tm_kernels; *kernel && !(has_dot && has_tile); kernel++) {
        if ((*kernel)->type != type || !tm_isa_includes(isa, (*kernel)->isa)) continue;
        has_dot |= (*kernel)->dot != NULL;
        has_tile |= (*kernel)->tile != NULL;
    }
    return has_dot && has_tile;
}

bool tm_has_fast_kernels(tunemul_type type) {
    for (tm_isa isa = TM_ISA_GENERIC + 1; isa < TM_ISA_COUNT; isa++)
        if (tm_has_own_kernels(type, isa)) return true;
    return false;
}
