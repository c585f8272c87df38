#include "machine/features.h"

#include "machine/system.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <stdio.h>
#include <string.h>

#if defined(TM_HAS_AMX)
static bool has_amx(void) {
    enum { BF16_AND_TILES = 1 << 22 | 1 << 24 };
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) &&
           (edx & BF16_AND_TILES) == BF16_AND_TILES && __builtin_cpu_supports("avx512bf16") &&
           tm_system_allows(TM_ISA_AMX);
}
#endif

// The builtin also checks that the system saves the wide registers. clang's lacks F16C and
// AVX-VNNI.
bool tm_cpu_has_extension(tm_isa isa) {
    unsigned eax, ebx, ecx, edx;
    switch (isa) {
    case TM_ISA_AVX2:
        return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
               __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
#if defined(TM_HAS_AVXVNNI)
    case TM_ISA_AVXVNNI: return __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && (eax & 1U << 4);
#endif
    case TM_ISA_AVX512:
        return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
               __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    case TM_ISA_AVX512VNNI: return __builtin_cpu_supports("avx512vnni");
    case TM_ISA_AVX512BF16: // only AMD's is known to be faster than multiplying in F32
        return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx512bf16");
#if defined(TM_HAS_AMX)
    case TM_ISA_AMX: return has_amx();
#endif
    default: return false;
    }
}

bool tm_cpu_ask_name(tm_cpu_name *name) {
    unsigned words[13] = {0}, eax = 0, ebx, ecx, edx;
    for (unsigned part = 0, *to = words; part < 3; part++, to += 4)
        __get_cpuid(0x80000002 + part, to, to + 1, to + 2, to + 3);
    const char *brand = (const char *)words;
    __get_cpuid(1, &eax, &ebx, &ecx, &edx);
    snprintf(name->model, sizeof name->model, "%s", brand + strspn(brand, " "));
    snprintf(name->family, sizeof name->family, "%u", (eax >> 8 & 0xf) + (eax >> 20 & 0xff));
    snprintf(name->number, sizeof name->number, "%u", (eax >> 4 & 0xf) + (eax >> 12 & 0xf0));
    return name->model[0];
}

unsigned tm_amd_family(void) {
    unsigned eax = 0, ebx, ecx, edx;
    if (!__builtin_cpu_is("amd")) return 0;
    __get_cpuid(1, &eax, &ebx, &ecx, &edx);
    return (eax >> 8 & 0xf) + (eax >> 20 & 0xff);
}
#else
bool tm_cpu_has_extension(tm_isa isa) { return tm_system_allows(isa); }
unsigned tm_amd_family(void) { return 0; }

bool tm_cpu_ask_name(tm_cpu_name *name) {
    (void)name;
    return false;
}
#endif
