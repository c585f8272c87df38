#include "machine/features.h"

#if defined(__x86_64__)
#include <cpuid.h>

#if defined(TM_HAS_AMX)
#include <sys/syscall.h>
#include <unistd.h>

// Linux lets a process use the matrix registers only once it has asked.
static bool has_amx(void) {
    enum { BF16_AND_TILES = 1 << 22 | 1 << 24, REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) &&
           (edx & BF16_AND_TILES) == BF16_AND_TILES && __builtin_cpu_supports("avx512bf16") &&
           syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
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

unsigned tm_amd_family(void) {
    unsigned eax = 0, ebx, ecx, edx;
    if (!__builtin_cpu_is("amd")) return 0;
    __get_cpuid(1, &eax, &ebx, &ecx, &edx);
    return (eax >> 8 & 0xf) + (eax >> 20 & 0xff);
}
#elif defined(__aarch64__)
#include <sys/auxv.h>

bool tm_cpu_has_extension(tm_isa isa) {
    if (isa == TM_ISA_DOTPROD) return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
    return isa == TM_ISA_I8MM &&
           (getauxval(AT_HWCAP2) & 1U << 13); // older headers lack HWCAP2_I8MM
}
#else
bool tm_cpu_has_extension(tm_isa isa) {
    (void)isa;
    return false;
}
#endif

#if !defined(__x86_64__)
unsigned tm_amd_family(void) { return 0; }
#endif
