// Small AVX2 building blocks.
#pragma once

#include <immintrin.h>

#include "backends/cpu/kernel.h"

// Fixes a value in a register at this point. Without it compilers regroup chains of adds into trees
// that need more registers than there are, and load a shared operand again for each use.
#define TM_PIN(vector) __asm__ volatile("" : "+x"(vector))

TM_INLINE __m256i tm_broadcast_bytes(const void *four) {
    return _mm256_set1_epi32((int)tm_load_u32(four));
}

// 16 bytes from each address, in the low and the high half.
TM_INLINE __m256i tm_load_halves(const void *low, const void *high) {
    return _mm256_inserti128_si256(_mm256_castsi128_si256(_mm_loadu_si128(low)),
                                   _mm_loadu_si128(high), 1);
}

TM_INLINE __m256i tm_low_nibbles(__m256i bytes) {
    return _mm256_and_si256(bytes, _mm256_set1_epi8(15));
}

TM_INLINE __m256i tm_high_nibbles(__m256i bytes) {
    return tm_low_nibbles(_mm256_srli_epi16(bytes, 4));
}

// Adds each pair of 16-bit lanes, and converts the sum.
TM_INLINE __m256 tm_widen(__m256i words) {
    return _mm256_cvtepi32_ps(_mm256_madd_epi16(words, _mm256_set1_epi16(1)));
}

// The sums of four vectors' lanes.
TM_INLINE __m128 tm_sum_four(__m256 a, __m256 b, __m256 c, __m256 d) {
    const __m256 halves = _mm256_hadd_ps(_mm256_hadd_ps(a, b), _mm256_hadd_ps(c, d));
    return _mm_add_ps(_mm256_castps256_ps128(halves), _mm256_extractf128_ps(halves, 1));
}

// In the same order, so that the two agree to the bit.
TM_INLINE float tm_sum_lanes(__m256 lanes) {
    lanes = _mm256_add_ps(lanes, _mm256_movehdup_ps(lanes));
    lanes = _mm256_add_ps(lanes, _mm256_permute_ps(lanes, 2));
    return _mm256_cvtss_f32(lanes) + _mm_cvtss_f32(_mm256_extractf128_ps(lanes, 1));
}

// Transposes the 4 x 4 groups of four bytes in each half.
TM_INLINE void tm_transpose_halves(__m256i v[4]) {
    const __m256i a = _mm256_unpacklo_epi32(v[0], v[1]), b = _mm256_unpackhi_epi32(v[0], v[1]);
    const __m256i c = _mm256_unpacklo_epi32(v[2], v[3]), d = _mm256_unpackhi_epi32(v[2], v[3]);
    v[0] = _mm256_unpacklo_epi64(a, c);
    v[1] = _mm256_unpackhi_epi64(a, c);
    v[2] = _mm256_unpacklo_epi64(b, d);
    v[3] = _mm256_unpackhi_epi64(b, d);
}

// Takes 16 bytes at `offset` from eight rows. Lane r of v[s] gets bytes 4s to 4s + 3 of row r.
TM_INLINE void tm_load_transposed(const uint8_t *const rows[8], size_t offset, __m256i v[4]) {
    TM_UNROLL for (int r = 0; r < 4; r++) {
        v[r] = tm_load_halves(rows[r] + offset, rows[r + 4] + offset);
    }
    tm_transpose_halves(v);
}

// The f16 at `offset` of eight rows. Scalar shifts leave the vector units free.
TM_INLINE __m256 tm_gather_halves(const uint8_t *const rows[8], size_t offset) {
    uint64_t fours[2] = {0};
    TM_UNROLL for (int r = 0; r < 8; r++) {
        fours[r / 4] |= (uint64_t)tm_load_u16(rows[r] + offset) << (r % 4 * 16);
    }
    return _mm256_cvtph_ps(_mm_set_epi64x((long long)fours[1], (long long)fours[0]));
}
