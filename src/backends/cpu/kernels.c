#include "backends/cpu/kernel.h"

// One row for each type that has kernels of its own. EACH gives an instruction set's kernels of it.
#define QUANTIZED(EACH, ROW, isa)                                                                  \
    EACH(ROW, isa, q4_0)                                                                           \
    EACH(ROW, isa, q4_0_v2)                                                                        \
    EACH(ROW, isa, q4_1)                                                                           \
    EACH(ROW, isa, q4_1_v2)                                                                        \
    EACH(ROW, isa, q5_0)                                                                           \
    EACH(ROW, isa, q5_1)                                                                           \
    EACH(ROW, isa, q8_0)                                                                           \
    EACH(ROW, isa, q8_0_v2)                                                                        \
    EACH(ROW, isa, q2_k)                                                                           \
    EACH(ROW, isa, q3_k)                                                                           \
    EACH(ROW, isa, q4_k)                                                                           \
    EACH(ROW, isa, q5_k)                                                                           \
    EACH(ROW, isa, q6_k)                                                                           \
    EACH(ROW, isa, iq4_nl)                                                                         \
    EACH(ROW, isa, iq4_xs)                                                                         \
    EACH(ROW, isa, mxfp4)
#define FLOATS(ROW, isa) BOTH(ROW, isa, f16) BOTH(ROW, isa, bf16) BOTH(ROW, isa, f32)

#define DOT(ROW, isa, type) ROW(isa##_dot_##type)
#define TILE(ROW, isa, type) ROW(isa##_tile_##type)
#define BOTH(ROW, isa, type) DOT(ROW, isa, type) TILE(ROW, isa, type)

#if defined(TM_HAS_AVXVNNI)
#define AVXVNNI_KERNELS(ROW) QUANTIZED(BOTH, ROW, avxvnni)
#else
#define AVXVNNI_KERNELS(ROW)
#endif

#if defined(__x86_64__)
#define TYPED_KERNELS(ROW)                                                                         \
    BOTH(ROW, avx512bf16, bf16)                                                                    \
    QUANTIZED(BOTH, ROW, avx512vnni)                                                               \
    QUANTIZED(BOTH, ROW, avx512)                                                                   \
    FLOATS(ROW, avx512)                                                                            \
    AVXVNNI_KERNELS(ROW)                                                                           \
    QUANTIZED(BOTH, ROW, avx2)                                                                     \
    FLOATS(ROW, avx2)
#define DECODING_KERNELS(ROW) ROW(avx512_decode_tile) ROW(avx2_decode_tile)
#elif defined(__aarch64__)
#define TYPED_KERNELS(ROW)                                                                         \
    QUANTIZED(DOT, ROW, dotprod)                                                                   \
    QUANTIZED(TILE, ROW, i8mm)                                                                     \
    QUANTIZED(TILE, ROW, dotprod)                                                                  \
    FLOATS(ROW, dotprod)
#define DECODING_KERNELS(ROW) ROW(dotprod_decode_tile)
#else
#define TYPED_KERNELS(ROW)
#define DECODING_KERNELS(ROW)
#endif

#define KERNELS(ROW)                                                                               \
    TYPED_KERNELS(ROW)                                                                             \
    ROW(generic_dot)                                                                               \
    DECODING_KERNELS(ROW)                                                                          \
    ROW(generic_tile)

#define DECLARE(name) extern const tm_kernel tm_##name;
#define ADDRESS(name) &tm_##name,
KERNELS(DECLARE)
const tm_kernel *const tm_kernels[] = {KERNELS(ADDRESS) NULL};
