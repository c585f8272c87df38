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

TM_INLINE __m256 tm_broadcast_half(const void *half) {
    return _mm256_cvtph_ps(_mm_set1_epi16((short)tm_load_u16(half)));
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

// The four bytes at `offset` of eight rows.
TM_INLINE __m256i tm_gather_fours(const uint8_t *const rows[8], size_t offset) {
    __m256i v[8];
    TM_UNROLL for (int r = 0; r < 8; r++) v[r] = tm_broadcast_bytes(rows[r] + offset);
    TM_UNROLL for (int r = 0; r < 8; r += 2) v[r] = _mm256_blend_epi32(v[r], v[r + 1], 0xaa);
    return _mm256_blend_epi32(_mm256_blend_epi32(v[0], v[2], 0xcc),
                              _mm256_blend_epi32(v[4], v[6], 0xcc), 0xf0);
}

// The two f16 of each lane.
TM_INLINE void tm_split_halves(__m256i lanes, __m256 *firsts, __m256 *seconds) {
    const __m256i order = _mm256_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15, //
                                           0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15);
    const __m256i sorted =
        _mm256_permute4x64_epi64(_mm256_shuffle_epi8(lanes, order), _MM_SHUFFLE(3, 1, 2, 0));
    *firsts = _mm256_cvtph_ps(_mm256_castsi256_si128(sorted));
    *seconds = _mm256_cvtph_ps(_mm256_extracti128_si256(sorted, 1));
}

// Bits `from` onwards of each byte, moved to the bits of `mask`, whose lowest is `to`.
TM_INLINE __m256i tm_move_bits(__m256i bytes, int from, int to, char mask) {
    return _mm256_and_si256(from > to ? _mm256_srli_epi16(bytes, from - to)
                                      : _mm256_slli_epi16(bytes, to - from),
                            _mm256_set1_epi8(mask));
}
