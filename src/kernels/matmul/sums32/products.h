// The inner loop of the tile kernels whose multiplies add into 32 bits. Their panels hold signed
// codes plus TM_CODE_BIAS, so one loop serves every type.
//
// A vector of sums may mix TM_JOINT_ROWS rows, and is scaled as it is, since sorting it costs more:
//
//   tm_store_steps     Stores two consecutive steps of one side of a panel
//   tm_column_lanes    Each column's lane, wherever sums[row] has that column
//   tm_row_lanes       Each row's float, wherever sums[row] has that row
//   tm_separate_row    One row, with a column in each lane
#pragma once

#include "kernels/matmul/tile.h"

#define TM_SUM_VECTORS(rows) (2 * (((rows) + TM_JOINT_ROWS - 1) / TM_JOINT_ROWS * TM_JOINT_ROWS))

#if defined(__ARM_FEATURE_DOTPROD) && !defined(TM_EMULATED)
#include "kernels/matmul/sums32/arm_products.h"
#else
#include "kernels/matmul/sums32/separate_rows.h"

enum { TM_PRODUCT_ROWS = TM_TILE_ROWS };

// Continues tm_signed_products, whose centring must allow for these steps too.
TM_INLINE void tm_more_products(const tm_ints (*codes)[2], const int8_t *x, size_t x_row_bytes,
                                size_t steps, tm_ints sums[][2], tm_upcoming *upcoming,
                                size_t rows) {
    tm_tile_products(codes, x, x_row_bytes, steps, true, sums, upcoming, rows);
}

// Sets `sums` to the products of `steps` times four signed codes, a multiple of 16. A row's `x` and
// `centring` lie `x_row_bytes` after the last's.
TM_INLINE void tm_signed_products(const tm_ints (*codes)[2], const int8_t *x, const void *centring,
                                  size_t x_row_bytes, size_t steps, tm_ints sums[][2],
                                  tm_upcoming *upcoming, size_t rows) {
    TM_UNROLL for (size_t row = 0; row < rows; row++) {
        sums[row][0] = sums[row][1] =
            tm_broadcast_bytes((const char *)centring + row * x_row_bytes);
    }
    tm_more_products(codes, x, x_row_bytes, steps, sums, upcoming, rows);
}
#endif

// A value for each column of a panel, as the sums want it.
typedef tm_ints tm_column_values[TM_JOINT_ROWS][2];

TM_INLINE void tm_store_columns(tm_ints columns, tm_column_values values, size_t side) {
    TM_UNROLL for (size_t row = 0; row < TM_JOINT_ROWS; row++) {
        values[row][side] = tm_column_lanes(columns, row);
    }
}

// For sums[i / 2][i % 2].
TM_INLINE tm_ints tm_columns_for(const tm_column_values values, size_t i) {
    return values[i / 2 % TM_JOINT_ROWS][i % 2];
}

// From codes that are `centre` too large.
TM_INLINE tm_ints tm_centre_codes(tm_ints codes, int centre) {
    return tm_add8(codes, tm_set8((int8_t)(TM_CODE_BIAS - centre)));
}
