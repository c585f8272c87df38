#include "backends/cpu/kernel.h"

// One row for each kernel.
#if defined(__x86_64__)
#define AVX2_TYPED_KERNELS(ROW)                                                                    \
    ROW(avx2_dot_q4_0)                                                                             \
    ROW(avx2_dot_q4_k)                                                                             \
    ROW(avx2_dot_q6_k)                                                                             \
    ROW(avx2_dot_q8_0)                                                                             \
    ROW(avx2_dot_f16)                                                                              \
    ROW(avx2_dot_f32)                                                                              \
    ROW(avx2_tile_q4_0)                                                                            \
    ROW(avx2_tile_q4_k)                                                                            \
    ROW(avx2_tile_q6_k)                                                                            \
    ROW(avx2_tile_q8_0)                                                                            \
    ROW(avx2_tile_f16)                                                                             \
    ROW(avx2_tile_f32)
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
