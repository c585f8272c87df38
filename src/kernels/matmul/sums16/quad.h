// Activations for weights that use all 8 bits, whose products with ordinary codes overflow 16 bits.
//
// Here every quad of values has a step of its own, such that its positive codes add up to at most
// 128, as do its negative ones. Against weights biased to 0..255 a quad's sum then fits:
// 255 * 128 = 32640. Its step costs nothing, being the factor of the multiply that widens the sum.
//
// Quad q of a block is values 2q, 2q + 1, 2q + 16 and 2q + 17. Odd values are negated, and their
// weights with them, so that activations of one sign share the range too.
//
// Values that are all near the largest, such as uniform ones, would get too coarse a step. Such a
// unit is called heavy: each half of a quad has its own step, and is widened by itself. Both steps
// then share a word, with seven bits each under a top bit that is set.
#pragma once

#include "kernels/matmul.h"
#include "simd/vector.h"

typedef struct tm_quad_block {
    int8_t codes[4][2][4]; // [s] holds values 4s to 4s + 3, then those 16 further on
    int16_t steps[4][2];   // at most 8191, so that eight widened sums fit in 32 bits
    float scale;
    float offset; // removes the weights' bias
} tm_quad_block;

typedef struct tm_quad_activations {
    tm_quad_block blocks[8];
} tm_quad_activations;

// The step of a quad's first half or its second, from the words of a heavy unit.
TM_INLINE tm_ints tm_heavy_steps(tm_ints words, int half) {
    return tm_and(half ? tm_shr16(words, 8) : words, tm_set16(127));
}

extern const tm_format TM_OWN(quad_format), TM_OWN(quad_lane_format);
