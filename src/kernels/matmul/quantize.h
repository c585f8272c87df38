// Quantizing activations to 8 bits, on eight lanes.
#pragma once

#include "kernels/matmul.h"
#include "simd/vector.h"

_Static_assert(TM_LANES == 8, "define TM_EIGHT_LANES");

// Never so small that 127 over it overflows. Bits are compared as integers, which ranks infinity
// and NaN highest, so that they reach the scale.
TM_INLINE float tm_largest_magnitude(const float *x, int count) {
    tm_ints largest = tm_as_ints(tm_set_float(0x1p-119F));
    TM_UNROLL for (int i = 0; i < count; i += 8) {
        largest = tm_max32(largest, tm_and(tm_load(x + i), tm_set32(INT32_MAX)));
    }
    return tm_float_from_bits((uint32_t)tm_largest_lane(largest));
}

// 32 values as codes within +-127, and their scale.
TM_INLINE tm_ints tm_quantize_block(const float *x, float *scale) {
    const float largest = tm_largest_magnitude(x, 32);
    *scale = largest * (1.0F / 127);
    return tm_quantize(x, 127 / largest);
}

// A unit's `count` values, block by block. Missing blocks are zeros.
TM_INLINE void tm_quantize_blocks(const float *x, int64_t count, int8_t codes[8][32],
                                  float scales[8]) {
    for (int64_t b = 0; b < 8; b++) {
        scales[b] = 0;
        tm_store(codes[b],
                 b < count / 32 ? tm_quantize_block(x + 32 * b, &scales[b]) : tm_set32(0));
    }
}

// Lane b of lanes[s] gets bytes 4s to 4s + 3 of the eight blocks' bth.
TM_INLINE void tm_transpose_blocks(const void *codes, tm_ints lanes[8]) {
    const uint8_t *blocks[8];
    TM_UNROLL for (int b = 0; b < 8; b++) blocks[b] = (const uint8_t *)codes + 32 * b;
    tm_load_transposed(blocks, 0, lanes);
    tm_load_transposed(blocks, 16, lanes + 4);
}

// Of the signed bytes of `count` vectors.
TM_INLINE tm_ints tm_sum_bytes(const tm_ints *vectors, int count) {
    tm_ints sums = tm_products(tm_set8(1), vectors[0]);
    TM_UNROLL for (int i = 1; i < count; i++) sums = tm_add_products(sums, tm_set8(1), vectors[i]);
    return sums;
}
