// q2_K, q3_K and q6_K, which have a factor for each 16 values: two in each lane.
#include "backends/cpu/x86/avx2_dot.h"
#include "backends/cpu/x86/avx2_q6_k.h"
#include "types/q2_k.h"
#include "types/q3_k.h"

// Each lane gets its first group's signed byte twice, and then its second's.
TM_INLINE void spread_groups(__m128i bytes, __m256i groups[2]) {
    const __m256i words = _mm256_cvtepi8_epi16(bytes);
    const __m256i firsts = _mm256_setr_epi8(0, 1, 0, 1, 4, 5, 4, 5, 8, 9, 8, 9, 12, 13, 12, 13, //
                                            0, 1, 0, 1, 4, 5, 4, 5, 8, 9, 8, 9, 12, 13, 12, 13);
    groups[0] = _mm256_shuffle_epi8(words, firsts);
    groups[1] = _mm256_shuffle_epi8(words, _mm256_add_epi8(firsts, _mm256_set1_epi8(2)));
}

TM_INLINE void unpack_pairs(const uint8_t pairs[2][32], __m256i codes[8]) {
    TM_UNROLL for (int s = 0; s < 8; s++) {
        const __m256i bytes = tm_load_halves(&pairs[0][s / 4 * 16], &pairs[1][s / 4 * 16]);
        codes[s] = _mm256_and_si256(
            _mm256_srlv_epi32(tm_spread_four(bytes, s % 4), tm_even_shifts()), _mm256_set1_epi8(3));
    }
}

TM_INLINE void unpack_q2_k(const uint8_t *unit, int64_t blocks, tm_lane_weights *w) {
    (void)blocks;
    const tm_q2_k *block = (const tm_q2_k *)unit;
    unpack_pairs(block->pairs, w->codes);
    const __m128i groups = _mm_loadu_si128((const void *)block->groups), low = _mm_set1_epi8(15);
    spread_groups(_mm_and_si128(groups, low), w->factors);
    spread_groups(_mm_and_si128(_mm_srli_epi16(groups, 4), low), w->minimums);
    w->scale = tm_broadcast_half(&block->scale);
    // The centring stands in for the activations' sums, of which it is -32 times.
    w->minimum = _mm256_mul_ps(tm_broadcast_half(&block->minimum_scale), _mm256_set1_ps(1.0F / 32));
}

TM_INLINE void unpack_q3_k(const uint8_t *unit, int64_t blocks, tm_lane_weights *w) {
    (void)blocks;
    const tm_q3_k *block = (const tm_q3_k *)unit;
    unpack_pairs(block->pairs, w->codes);
    TM_UNROLL for (size_t s = 0; s < 8; s++) {
        const __m256i own = _mm256_srlv_epi32(tm_broadcast_bytes(&block->third_bits[4 * s]),
                                              _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
        w->codes[s] = _mm256_or_si256(w->codes[s], tm_move_bits(own, 0, 2, 4));
    }
    const __m128i lows = _mm_srlv_epi32(_mm_broadcastq_epi64(_mm_loadu_si64(block->factor_lows)),
                                        _mm_setr_epi32(0, 0, 4, 4));
    const __m128i highs = _mm_srlv_epi32(_mm_set1_epi32((int)tm_load_u32(block->factor_highs)),
                                         _mm_setr_epi32(0, 2, 4, 6));
    const __m128i factors =
        _mm_or_si128(_mm_and_si128(lows, _mm_set1_epi8(15)),
                     _mm_and_si128(_mm_slli_epi32(highs, 4), _mm_set1_epi8(0x30)));
    spread_groups(_mm_sub_epi8(factors, _mm_set1_epi8(32)), w->factors);
    w->scale = tm_broadcast_half(&block->scale);
}

TM_INLINE void unpack_q6_k(const uint8_t *unit, int64_t blocks, tm_lane_weights *w) {
    (void)blocks;
    const tm_q6_k *block = (const tm_q6_k *)unit;
    TM_UNROLL for (size_t s = 0; s < 8; s += 4) {
        tm_q6_k_codes(tm_load_halves(&block->nibbles[0][0][4 * s], &block->nibbles[1][0][4 * s]),
                      tm_load_halves(&block->nibbles[0][1][4 * s], &block->nibbles[1][1][4 * s]),
                      tm_load_halves(&block->pairs[0][4 * s], &block->pairs[1][4 * s]),
                      &w->codes[s]);
        tm_transpose_halves(&w->codes[s]);
    }
    spread_groups(_mm_loadu_si128((const void *)block->factors), w->factors);
    w->scale = tm_broadcast_half(&block->scale);
}

// Of the codes less `centre`, which is 0, 4 or 32. 16-bit adds wrap, so only the centred sum of 8
// products must fit: 8 * 32 * 127 = 32512.
TM_INLINE __m256 add_dots(const tm_lane_weights *w, const tm_lane_activations *x, __m256 total,
                          int centre) {
    __m256i dots = _mm256_setzero_si256();
    TM_UNROLL for (int group = 0; group < 2; group++) {
        __m256i sum = tm_lane_products(w, x, 4 * group, 4);
        if (centre == 32) sum = _mm256_add_epi16(sum, x->centring[group]);
        if (centre == 4) sum = _mm256_add_epi16(sum, _mm256_srai_epi16(x->centring[group], 3));
        dots = _mm256_add_epi32(dots, _mm256_madd_epi16(sum, w->factors[group]));
    }
    return _mm256_fmadd_ps(_mm256_cvtepi32_ps(dots), _mm256_mul_ps(w->scale, x->scale), total);
}

TM_INLINE __m256 multiply_q2_k(const tm_lane_weights *w, const tm_lane_activations *x,
                               __m256 total) {
    const __m256i minimums = _mm256_add_epi32(_mm256_madd_epi16(w->minimums[0], x->centring[0]),
                                              _mm256_madd_epi16(w->minimums[1], x->centring[1]));
    total =
        _mm256_fmadd_ps(_mm256_mul_ps(_mm256_cvtepi32_ps(minimums), w->minimum), x->scale, total);
    return add_dots(w, x, total, 0);
}

TM_INLINE __m256 multiply_q3_k(const tm_lane_weights *w, const tm_lane_activations *x,
                               __m256 total) {
    return add_dots(w, x, total, 4);
}

TM_INLINE __m256 multiply_q6_k(const tm_lane_weights *w, const tm_lane_activations *x,
                               __m256 total) {
    return add_dots(w, x, total, 32);
}

#define KERNEL(type, type_id, usual_up_to)                                                         \
    TM_LANE_DOT_KERNEL(type, type_id, sizeof(tm_##type), tm_lane_format, usual_up_to,              \
                       unpack_##type, multiply_##type)

KERNEL(q2_k, TUNEMUL_Q2_K, 6);
KERNEL(q3_k, TUNEMUL_Q3_K, 8);
KERNEL(q6_k, TUNEMUL_Q6_K, 10);
