// vector/sums32/products.h on AArch64, where 16 activations are loaded at once.
#pragma once

// Their sums take half of the registers.
enum { TM_PRODUCT_ROWS = 4 };

#if defined(__ARM_FEATURE_MATMUL_INT8)
// smmla multiplies two rows of eight activations by two columns of eight weights. So a step holds
// eight values for two columns of each half, and the next the same for the other two.
TM_INLINE void tm_store_steps(tm_ints first, tm_ints second, tm_ints (*steps)[2], size_t side) {
    steps[0][side] = tm_zip32_low(first, second);
    steps[1][side] = tm_zip32_high(first, second);
}

// Until tm_finish_sums, sums[2p + c] has rows 2p and 2p + 1 of a half's cth two columns.
TM_INLINE void tm_add_sixteen(const tm_ints (*codes)[2], const int8x16_t x[], tm_ints sums[][2],
                              size_t rows) {
    TM_UNROLL for (size_t step = 0; step < 4; step++) {
        TM_UNROLL for (size_t row = 0; row < rows; row += 2) {
            const int64x2_t a = (int64x2_t)x[row], b = (int64x2_t)x[row + (row + 1 < rows)];
            const int8x16_t pair = (int8x16_t)(step < 2 ? vzip1q_s64(a, b) : vzip2q_s64(a, b));
            TM_UNROLL for (size_t side = 0; side < 2; side++) {
                tm_ints *sum = &sums[row + step % 2][side];
                sum->low = vmmlaq_s32(sum->low, pair, (int8x16_t)codes[step][side].low);
                sum->high = vmmlaq_s32(sum->high, pair, (int8x16_t)codes[step][side].high);
                TM_PIN(*sum);
            }
        }
    }
}

TM_INLINE void tm_finish_sums(tm_ints sums[][2], size_t rows) {
    TM_UNROLL for (size_t row = 0; row < rows; row += 2) {
        TM_UNROLL for (size_t side = 0; side < 2; side++) {
            const tm_ints left = sums[row][side], right = sums[row + 1][side];
            sums[row][side] = tm_zip64_low(left, right);
            sums[row + 1][side] = tm_zip64_high(left, right);
        }
    }
}
#else
TM_INLINE void tm_store_steps(tm_ints first, tm_ints second, tm_ints (*steps)[2], size_t side) {
    steps[0][side] = first;
    steps[1][side] = second;
}

TM_INLINE int32x4_t tm_dot_lane(int32x4_t sum, int32x4_t codes, int8x16_t x, size_t lane) {
    return lane == 0   ? vdotq_laneq_s32(sum, (int8x16_t)codes, x, 0)
           : lane == 1 ? vdotq_laneq_s32(sum, (int8x16_t)codes, x, 1)
           : lane == 2 ? vdotq_laneq_s32(sum, (int8x16_t)codes, x, 2)
                       : vdotq_laneq_s32(sum, (int8x16_t)codes, x, 3);
}

TM_INLINE void tm_add_sixteen(const tm_ints (*codes)[2], const int8x16_t x[], tm_ints sums[][2],
                              size_t rows) {
    TM_UNROLL for (size_t step = 0; step < 4; step++) {
        TM_UNROLL for (size_t i = 0; i < 2 * rows; i++) {
            tm_ints *sum = &sums[i / 2][i % 2];
            sum->low = tm_dot_lane(sum->low, codes[step][i % 2].low, x[i / 2], step);
            sum->high = tm_dot_lane(sum->high, codes[step][i % 2].high, x[i / 2], step);
            TM_PIN(*sum);
        }
    }
}

#define tm_finish_sums(sums, rows) (void)0
#endif

// The codes have no bias, so nothing needs centring.
TM_INLINE void tm_signed_products(const tm_ints (*codes)[2], const int8_t *x, const void *centring,
                                  size_t x_row_bytes, size_t steps, tm_ints sums[][2],
                                  tm_upcoming *upcoming, size_t rows) {
    (void)centring;
    TM_UNROLL for (size_t i = 0; i < 2 * TM_PRODUCT_ROWS; i++) sums[i / 2][i % 2] = tm_set32(0);
    TM_UNROLL for (size_t step = 0; step < steps; step += 4) {
        tm_prefetch_upcoming(upcoming, TM_UNIT / 16);
        int8x16_t sixteens[TM_PRODUCT_ROWS];
        TM_UNROLL for (size_t row = 0; row < rows; row++) {
            sixteens[row] = vld1q_s8(x + row * x_row_bytes + 4 * step);
        }
        tm_add_sixteen(codes + step, sixteens, sums, rows);
    }
    tm_finish_sums(sums, rows);
}
