#include "kernels/matmul.h"
#include "types/list.h"

// EACH gives an instruction set's kernels of one type.
#define QUANTIZED(EACH, ROW, isa)                                                                  \
    TM_GGML_TYPES(TM_SKIP_TYPE, EACH, TM_SKIP_TYPE, ROW, isa) TM_GGJT_TYPES(EACH, ROW, isa)
#define FLOATS(ROW, isa) TM_GGML_TYPES(BOTH, TM_SKIP_TYPE, TM_SKIP_TYPE, ROW, isa)

#define DOT(type, ROW, isa) ROW(isa##_dot_##type)
#define TILE(type, ROW, isa) ROW(isa##_tile_##type)
#define BOTH(type, ROW, isa) DOT(type, ROW, isa) TILE(type, ROW, isa)

#if defined(TM_HAS_AVXVNNI)
#define AVXVNNI_KERNELS(ROW) QUANTIZED(BOTH, ROW, avxvnni)
#else
#define AVXVNNI_KERNELS(ROW)
#endif

#if defined(TM_HAS_AMX)
#define AMX_KERNELS(ROW)                                                                           \
    ROW(amx_tile_bf16) TM_GGML_TYPES(TM_SKIP_TYPE, TILE, TM_SKIP_TYPE, ROW, amx)
#else
#define AMX_KERNELS(ROW)
#endif

#if defined(__x86_64__)
#define TYPED_KERNELS(ROW)                                                                         \
    AMX_KERNELS(ROW)                                                                               \
    BOTH(bf16, ROW, avx512bf16)                                                                    \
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
