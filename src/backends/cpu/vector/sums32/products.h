// The inner loop of the tile kernels whose multiplies add into 32 bits. Their panels hold signed
// codes plus TM_CODE_BIAS, so one loop serves every type.
#pragma once

#include "backends/cpu/vector/tile.h"

#if defined(__ARM_FEATURE_DOTPROD) && !defined(TM_EMULATED)
#include "backends/cpu/arm/products.h"
#else

enum { TM_PRODUCT_ROWS = TM_TILE_ROWS };

// Stores two consecutive steps of one side of a panel.
TM_INLINE void tm_store_steps(tm_ints first, tm_ints second, tm_ints (*steps)[2], size_t side) {
    steps[0][side] = first;
    steps[1][side] = second;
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
    tm_tile_products(codes, x, x_row_bytes, steps, true, sums, upcoming, rows);
}
#endif

// From codes that are `centre` too large.
TM_INLINE tm_ints tm_centre_codes(tm_ints codes, int centre) {
    return tm_add8(codes, tm_set8((int8_t)(TM_CODE_BIAS - centre)));
}
