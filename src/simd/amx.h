// AMX's matrix registers, which Intel calls tiles. Each is 16 rows of 64 bytes here, and is named
// by a digit. These are assembly because GCC's intrinsics do not say that they touch memory.
#pragma once

#include <stdint.h>

typedef struct tm_matrix_shapes {
    _Alignas(64) uint8_t palette; // 0 while the registers are not in use
    uint8_t start_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} tm_matrix_shapes;

#if defined(TM_EMULATED)
#include <amx_model.h>
#define tm_stream_matrix tm_load_matrix
#else
#define tm_get_matrix_shapes(shapes) __asm__ volatile("sttilecfg %0" : "=m"(*(shapes)))
#define tm_set_matrix_shapes(shapes) __asm__ volatile("ldtilecfg %0" : : "m"(*(shapes)))
#define tm_load_matrix(matrix, from, stride)                                                       \
    __asm__ volatile("tileloadd (%0,%1,1), %%tmm" #matrix                                          \
                     :                                                                             \
                     : "r"(from), "r"((int64_t)(stride))                                           \
                     : "memory")
// The same, for what is read only once, and so should not displace the first-level cache.
#define tm_stream_matrix(matrix, from, stride)                                                     \
    __asm__ volatile("tileloaddt1 (%0,%1,1), %%tmm" #matrix                                        \
                     :                                                                             \
                     : "r"(from), "r"((int64_t)(stride))                                           \
                     : "memory")
#define tm_store_matrix(matrix, to, stride)                                                        \
    __asm__ volatile("tilestored %%tmm" #matrix ", (%0,%1,1)"                                      \
                     :                                                                             \
                     : "r"(to), "r"((int64_t)(stride))                                             \
                     : "memory")
// Row m of `x` has 16 pairs of bf16, and row k of `w` has pair k of each column.
#define tm_add_matrix_product(sums, x, w)                                                          \
    __asm__ volatile("tdpbf16ps %%tmm" #w ", %%tmm" #x ", %%tmm" #sums : :)
#endif
