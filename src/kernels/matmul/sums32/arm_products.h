// products.h on AArch64, where 16 activations are loaded at once. The multiplies are
// assembly because GCC copies the sums of their intrinsics from register to register.
#pragma once

// Their sums take half of the registers.
enum { TM_PRODUCT_ROWS = 4 };

#if defined(__ARM_FEATURE_MATMUL_INT8)
// smmla multiplies two rows of eight activations by two columns of eight weights. So sums[2p + c]
// has rows 2p and 2p + 1 of a half's cth two columns.
enum { TM_JOINT_ROWS = 2 };

// A step holds eight values for two columns of each half, and the next the same for the other two.
TM_INLINE void tm_store_steps(tm_ints first, tm_ints second, tm_ints (*steps)[2], size_t side) {
    steps[0][side] = tm_zip32_low(first, second);
    steps[1][side] = tm_zip32_high(first, second);
}

TM_INLINE tm_ints tm_column_lanes(tm_ints columns, size_t row) {
    return row % 2 ? tm_zip64_high(columns, columns) : tm_zip64_low(columns, columns);
}

TM_INLINE tm_floats tm_row_lanes(const float *first, size_t row_bytes, size_t row, size_t rows) {
    const size_t upper = row / 2 * 2, lower = upper + (upper + 1 < rows);
    const float32x4_t lanes = vcombine_f32(vld1_dup_f32(first + upper * row_bytes / sizeof *first),
                                           vld1_dup_f32(first + lower * row_bytes / sizeof *first));
    return (tm_floats){lanes, lanes};
}

TM_INLINE tm_floats tm_separate_row(tm_floats (*joint)[2], size_t row, size_t side) {
    const tm_ints left = tm_as_ints(joint[row / 2 * 2][side]);
    const tm_ints right = tm_as_ints(joint[row / 2 * 2 + 1][side]);
    return tm_as_floats(row % 2 ? tm_zip64_high(left, right) : tm_zip64_low(left, right));
}

TM_INLINE int32x4_t tm_neon_matrix_product(int32x4_t sums, int64x2_t x, int32x4_t codes) {
    __asm__ volatile("smmla %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(x), "w"(codes));
    return sums;
}

TM_INLINE void tm_add_sixteen(const tm_ints (*codes)[2], const int8x16_t x[], tm_ints sums[][2],
                              size_t rows) {
    TM_UNROLL for (size_t step = 0; step < 4; step++) {
        TM_UNROLL for (size_t row = 0; row < rows; row += 2) {
            const int64x2_t a = (int64x2_t)x[row], b = (int64x2_t)x[row + (row + 1 < rows)];
            const int64x2_t pair = step < 2 ? vzip1q_s64(a, b) : vzip2q_s64(a, b);
            TM_UNROLL for (size_t side = 0; side < 2; side++) {
                tm_ints *sum = &sums[row + step % 2][side];
                sum->low = tm_neon_matrix_product(sum->low, pair, codes[step][side].low);
                sum->high = tm_neon_matrix_product(sum->high, pair, codes[step][side].high);
            }
        }
    }
}
#else
#include "kernels/matmul/sums32/separate_rows.h"

#define DOT_LANE(lane)                                                                             \
    __asm__ volatile("sdot %0.4s, %1.16b, %2.4b[" #lane "]" : "+w"(sums) : "w"(codes), "w"(x))

TM_INLINE int32x4_t tm_neon_dot_lane(int32x4_t sums, int32x4_t codes, int8x16_t x, size_t lane) {
    if (lane == 0) DOT_LANE(0);
    if (lane == 1) DOT_LANE(1);
    if (lane == 2) DOT_LANE(2);
    if (lane == 3) DOT_LANE(3);
    return sums;
}

#undef DOT_LANE

TM_INLINE void tm_add_sixteen(const tm_ints (*codes)[2], const int8x16_t x[], tm_ints sums[][2],
                              size_t rows) {
    TM_UNROLL for (size_t step = 0; step < 4; step++) {
        TM_UNROLL for (size_t i = 0; i < 2 * rows; i++) {
            tm_ints *sum = &sums[i / 2][i % 2];
            sum->low = tm_neon_dot_lane(sum->low, codes[step][i % 2].low, x[i / 2], step);
            sum->high = tm_neon_dot_lane(sum->high, codes[step][i % 2].high, x[i / 2], step);
        }
    }
}
#endif

// Not a copy of a register of zeros, which recent cores would have to execute.
TM_INLINE int32x4_t tm_neon_zeros(void) {
    int32x4_t zeros;
    __asm__ volatile("movi %0.2d, #0" : "=w"(zeros));
    return zeros;
}

TM_INLINE void tm_more_products(const tm_ints (*codes)[2], const int8_t *x, size_t x_row_bytes,
                                size_t steps, tm_ints sums[][2], tm_upcoming *upcoming,
                                size_t rows) {
    TM_UNROLL for (size_t step = 0; step < steps; step += 4) {
        tm_prefetch_upcoming(upcoming, TM_UNIT / 16);
        int8x16_t sixteens[TM_PRODUCT_ROWS];
        TM_UNROLL for (size_t row = 0; row < rows; row++) {
            sixteens[row] = vld1q_s8(x + row * x_row_bytes + 4 * step);
        }
        tm_add_sixteen(codes + step, sixteens, sums, rows);
    }
}

// The codes have no bias, so nothing needs centring.
TM_INLINE void tm_signed_products(const tm_ints (*codes)[2], const int8_t *x, const void *centring,
                                  size_t x_row_bytes, size_t steps, tm_ints sums[][2],
                                  tm_upcoming *upcoming, size_t rows) {
    (void)centring;
    TM_UNROLL for (size_t i = 0; i < TM_SUM_VECTORS(rows); i++) {
        sums[i / 2][i % 2] = (tm_ints){tm_neon_zeros(), tm_neon_zeros()};
    }
    tm_more_products(codes, x, x_row_bytes, steps, sums, upcoming, rows);
}
