// Emulated kernels run anywhere, so the CPU has just the instruction set under test.
#include "../unit/support_variant.h"

// The linker chooses this name.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
bool __wrap_tm_cpu_has_extension(tm_isa isa) {
    tm_isa variant;
    return find_variant(&variant) && tm_isa_includes(variant, isa);
}
