#include "backends/cpu/kernel.h"

// One row for each kernel.
#if defined(__x86_64__)
#define AVX2_PAIR(ROW, type) ROW(avx2_dot_##type) ROW(avx2_tile_##type)
#define AVX2_TYPED_KERNELS(ROW)                                                                    \
    AVX2_PAIR(ROW, q4_0)                                                                           \
    AVX2_PAIR(ROW, q4_1)                                                                           \
    AVX2_PAIR(ROW, q5_0)                                                                           \
    AVX2_PAIR(ROW, q5_1)                                                                           \
    AVX2_PAIR(ROW, q8_0)                                                                           \
    AVX2_PAIR(ROW, q2_k)                                                                           \
    AVX2_PAIR(ROW, q3_k)                                                                           \
    AVX2_PAIR(ROW, q4_k)                                                                           \
    AVX2_PAIR(ROW, q5_k)                                                                           \
    AVX2_PAIR(ROW, q6_k)                                                                           \
    AVX2_PAIR(ROW, iq4_nl)                                                                         \
    AVX2_PAIR(ROW, iq4_xs)                                                                         \
    AVX2_PAIR(ROW, mxfp4)                                                                          \
    AVX2_PAIR(ROW, f16)                                                                            \
    AVX2_PAIR(ROW, bf16)                                                                           \
    AVX2_PAIR(ROW, f32)
#define AVX2_DECODING_KERNELS(ROW) ROW(avx2_decode_tile)
#else
#define AVX2_TYPED_KERNELS(ROW)
#define AVX2_DECODING_KERNELS(ROW)
#endif

#define KERNELS(ROW)                                                                               \
    AVX2_TYPED_KERNELS(ROW)                                                                        \
    ROW(generic_dot)                                                                               \
    AVX2_DECODING_KERNELS(ROW)                                                                     \
    ROW(generic_tile)

#define DECLARE(name) extern const tm_kernel tm_##name;
#define ADDRESS(name) &tm_##name,
KERNELS(DECLARE)
const tm_kernel *const tm_kernels[] = {KERNELS(ADDRESS) NULL};

bool tm_has_own_kernel(tunemul_type type, tm_isa isa) {
    for (const tm_kernel *const *kernel = tm_kernels; *kernel; kernel++)
        if ((*kernel)->type == type && (*kernel)->isa <= isa) return true;
    return false;
}
