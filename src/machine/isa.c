#include "machine/isa.h"

#include <strings.h>
#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "base/text.h"

static const char *const names[TM_ISA_COUNT] = {"generic", "avx2"};

const char *tm_isa_name(tm_isa isa) { return names[isa]; }

static tm_isa best_isa(void) {
#if defined(__x86_64__)
    // The builtin also checks that the system saves the wide registers; clang's lacks F16C.
    unsigned eax, ebx, ecx, edx;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C))
        return TM_ISA_AVX2;
#endif
    return TM_ISA_GENERIC;
}

tunemul_status tm_isa_detect(const char *ceiling, tm_isa *isa) {
    *isa = best_isa();
    if (!ceiling) return TUNEMUL_OK;
    char known[128] = "";
    for (tm_isa named = TM_ISA_GENERIC; named < TM_ISA_COUNT; named++) {
        if (strcasecmp(ceiling, names[named]) == 0) {
            if (named < *isa) *isa = named;
            return TUNEMUL_OK;
        }
        tm_append_item(known, sizeof known, names[named]);
    }
    return TM_FAIL(TUNEMUL_INVALID, "unknown instruction set '%s'; TUNEMUL_ISA takes %s", ceiling,
                   known);
}

bool tm_cpu_has_wider_floats(void) {
#if defined(__x86_64__)
    return __builtin_cpu_supports("avx512f");
#else
    return false;
#endif
}
