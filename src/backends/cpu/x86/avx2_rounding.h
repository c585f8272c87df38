// Rounding activations to 8 bits.
#pragma once

#include "backends/cpu/x86/avx2.h"

// The largest lane, in every lane.
TM_INLINE __m256i tm_largest_lane(__m256i lanes) {
    lanes = _mm256_max_epi32(lanes, _mm256_permute2x128_si256(lanes, lanes, 1));
    lanes = _mm256_max_epi32(lanes, _mm256_shuffle_epi32(lanes, _MM_SHUFFLE(1, 0, 3, 2)));
    return _mm256_max_epi32(lanes, _mm256_shuffle_epi32(lanes, _MM_SHUFFLE(2, 3, 0, 1)));
}

// The largest magnitude, in every lane, and never so small that 127 over it overflows. Bits are
// compared as integers, which ranks infinity and NaN highest, so that they reach the scale.
TM_INLINE __m256 tm_largest_magnitude(const float *x, int count) {
    __m256i largest = _mm256_castps_si256(_mm256_set1_ps(0x1p-119F));
    TM_UNROLL for (int i = 0; i < count; i += 8) {
        const __m256i bits = _mm256_castps_si256(_mm256_loadu_ps(x + i));
        largest = _mm256_max_epi32(largest, _mm256_and_si256(bits, _mm256_set1_epi32(INT32_MAX)));
    }
    return _mm256_castsi256_ps(tm_largest_lane(largest));
}

// 32 values times `inverse`, as bytes in their order.
TM_INLINE __m256i tm_round_to_bytes(const float *x, __m256 inverse) {
    __m256i v[4];
    TM_UNROLL for (size_t i = 0; i < 4; i++) {
        v[i] = _mm256_cvtps_epi32(_mm256_mul_ps(_mm256_loadu_ps(x + 8 * i), inverse));
    }
    const __m256i bytes =
        _mm256_packs_epi16(_mm256_packs_epi32(v[0], v[1]), _mm256_packs_epi32(v[2], v[3]));
    return _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

// 32 values as codes within +-127, and their scale.
TM_INLINE __m256i tm_round_block(const float *x, float *scale) {
    const __m256 largest = tm_largest_magnitude(x, 32);
    *scale = _mm256_cvtss_f32(largest) * (1.0F / 127);
    return tm_round_to_bytes(x, _mm256_div_ps(_mm256_set1_ps(127), largest));
}

// A unit's `count` values, block by block. Missing blocks are zeros.
TM_INLINE void tm_round_blocks(const float *x, int64_t count, __m256i blocks[8], float scales[8]) {
    memset(blocks, 0, 8 * sizeof *blocks);
    memset(scales, 0, 8 * sizeof *scales);
    for (int64_t b = 0; b < count / 32; b++) blocks[b] = tm_round_block(x + 32 * b, &scales[b]);
}

// Lane b of lanes[s] gets bytes 4s to 4s + 3 of blocks[b].
TM_INLINE void tm_transpose_blocks(const __m256i blocks[8], __m256i lanes[8]) {
    TM_UNROLL for (int b = 0; b < 4; b++) {
        lanes[b] = _mm256_permute2x128_si256(blocks[b], blocks[b + 4], 0x20);
        lanes[b + 4] = _mm256_permute2x128_si256(blocks[b], blocks[b + 4], 0x31);
    }
    tm_transpose_halves(lanes);
    tm_transpose_halves(lanes + 4);
}

// In each 16-bit lane, the sum of its two signed bytes over `count` vectors.
TM_INLINE __m256i tm_sum_bytes(const __m256i *vectors, int count) {
    __m256i sum = _mm256_setzero_si256();
    TM_UNROLL for (int i = 0; i < count; i++) {
        sum = _mm256_add_epi16(sum, _mm256_maddubs_epi16(_mm256_set1_epi8(1), vectors[i]));
    }
    return sum;
}
