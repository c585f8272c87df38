#include "kernels/ceilings.h"

extern const tm_ceiling_loops tm_avx2_ceiling_loops, tm_avxvnni_ceiling_loops,
    tm_avx512_ceiling_loops, tm_avx512vnni_ceiling_loops, tm_avx512bf16_ceiling_loops,
    tm_dotprod_ceiling_loops, tm_i8mm_ceiling_loops;

const tm_ceiling_loops *tm_ceiling_loops_for(tm_isa isa) {
    static const tm_ceiling_loops *const loops[TM_ISA_COUNT] = {
        [TM_ISA_GENERIC] = NULL,
#if defined(TM_HAS_AVXVNNI)
        [TM_ISA_AVXVNNI] = &tm_avxvnni_ceiling_loops,
#endif
#if defined(__x86_64__)
        [TM_ISA_AVX2] = &tm_avx2_ceiling_loops,
        [TM_ISA_AVX512] = &tm_avx512_ceiling_loops,
        [TM_ISA_AVX512VNNI] = &tm_avx512vnni_ceiling_loops,
        [TM_ISA_AMX] = &tm_avx512vnni_ceiling_loops, // that of the default kernels
        [TM_ISA_AVX512BF16] = &tm_avx512bf16_ceiling_loops,
#elif defined(__aarch64__)
        [TM_ISA_DOTPROD] = &tm_dotprod_ceiling_loops,
        [TM_ISA_I8MM] = &tm_i8mm_ceiling_loops,
#endif
    };
    return loops[isa];
}
