// q2_K, q3_K and q6_K, which have a factor for each 16 values: two in each lane.
#include "backends/cpu/x86/avx2_dot.h"
#include "backends/cpu/x86/avx2_q6_k.h"
#include "types/q2_k.h"
#include "types/q3_k.h"

// Each lane has a number for its two groups, and gets the first twice, and then the second.
TM_INLINE void spread_groups(__m256i words, __m256i groups[2]) {
    const __m256i firsts = _mm256_setr_epi8(0, 1, 0, 1, 4, 5, 4, 5, 8, 9, 8, 9, 12, 13, 12, 13, //
                                            0, 1, 0, 1, 4, 5, 4, 5, 8, 9, 8, 9, 12, 13, 12, 13);
    groups[0] = _mm256_shuffle_epi8(words, firsts);
    groups[1] = _mm256_shuffle_epi8(words, _mm256_add_epi8(firsts, _mm256_set1_epi8(2)));
}

// Odd lanes keep their pairs of bits two places up, which spares a shift of every vector. Their
// codes are then 4 times too large, and their scale makes up for it.
TM_INLINE void unpack_q2_k(const uint8_t *unit, int64_t blocks, tm_lane_weights *w) {
    (void)blocks;
    const tm_q2_k *block = (const tm_q2_k *)unit;
    const __m256i own_bits = _mm256_set1_epi64x(0x0c0c0c0c03030303);
    TM_UNROLL for (int s = 0; s < 8; s += 4) {
        const __m256i bytes = tm_load_halves(&block->pairs[0][4 * s], &block->pairs[1][4 * s]);
        const __m256 low = _mm256_castsi256_ps(bytes);
        const __m256 high = _mm256_castsi256_ps(_mm256_srli_epi16(bytes, 4));
        const __m256 spread[4] = {
            _mm256_shuffle_ps(low, high, 0x00), _mm256_shuffle_ps(low, high, 0x55),
            _mm256_shuffle_ps(low, high, 0xaa), _mm256_shuffle_ps(low, high, 0xff)};
        TM_UNROLL for (int i = 0; i < 4; i++) {
            w->codes[s + i] = _mm256_and_si256(_mm256_castps_si256(spread[i]), own_bits);
        }
    }
    const __m256i groups = _mm256_cvtepu8_epi16(_mm_loadu_si128((const void *)block->groups));
    spread_groups(tm_low_nibbles(groups), w->factors);
    w->minimums = _mm256_srli_epi16(groups, 4);
    const __m256 scales = _mm256_cvtph_ps(_mm_set1_epi32((int)tm_load_u32(&block->scale)));
    w->scale = _mm256_mul_ps(_mm256_moveldup_ps(scales),
                             _mm256_setr_ps(1, 0.25F, 1, 0.25F, 1, 0.25F, 1, 0.25F));
    w->minimum = _mm256_movehdup_ps(scales);
}

TM_INLINE void unpack_q3_k(const uint8_t *unit, int64_t blocks, tm_lane_weights *w) {
    (void)blocks;
    const tm_q3_k *block = (const tm_q3_k *)unit;
    TM_UNROLL for (int s = 0; s < 8; s++) {
        const __m256i bytes =
            tm_load_halves(&block->pairs[0][s / 4 * 16], &block->pairs[1][s / 4 * 16]);
        const __m256i pairs = _mm256_srlv_epi32(tm_spread_four(bytes, s % 4), tm_even_shifts());
        const __m256i own = _mm256_srlv_epi32(tm_broadcast_bytes(&block->third_bits[4 * s]),
                                              _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
        w->codes[s] = _mm256_or_si256(_mm256_and_si256(pairs, _mm256_set1_epi8(3)),
                                      tm_move_bits(own, 0, 2, 4));
    }
    const __m128i lows = _mm_srlv_epi32(_mm_broadcastq_epi64(_mm_loadu_si64(block->factor_lows)),
                                        _mm_setr_epi32(0, 0, 4, 4));
    const __m128i highs = _mm_srlv_epi32(_mm_set1_epi32((int)tm_load_u32(block->factor_highs)),
                                         _mm_setr_epi32(0, 2, 4, 6));
    const __m128i factors =
        _mm_or_si128(_mm_and_si128(lows, _mm_set1_epi8(15)),
                     _mm_and_si128(_mm_slli_epi32(highs, 4), _mm_set1_epi8(0x30)));
    spread_groups(_mm256_cvtepi8_epi16(_mm_sub_epi8(factors, _mm_set1_epi8(32))), w->factors);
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
    spread_groups(_mm256_cvtepi8_epi16(_mm_loadu_si128((const void *)block->factors)), w->factors);
    w->scale = tm_broadcast_half(&block->scale);
}

// Of the codes less `centre`, which is 0, 4 or 32. 16-bit adds wrap, so only the centred sum of 8
// products must fit: 8 * 32 * 127 = 32512.
TM_INLINE __m256 group_dots(const tm_lane_weights *w, const tm_lane_activations *x, int centre) {
    __m256i dots = _mm256_setzero_si256();
    TM_UNROLL for (int group = 0; group < 2; group++) {
        __m256i sum = tm_lane_products(w, x, 4 * group, 4);
        if (centre == 32) sum = _mm256_add_epi16(sum, x->centring[group]);
        if (centre == 4) sum = _mm256_add_epi16(sum, _mm256_srai_epi16(x->centring[group], 3));
        dots = _mm256_add_epi32(dots, _mm256_madd_epi16(sum, w->factors[group]));
    }
    return _mm256_cvtepi32_ps(dots);
}

TM_INLINE __m256 multiply_q2_k(const tm_lane_weights *w, const tm_lane_activations *x,
                               __m256 total) {
    const __m256 dots = _mm256_mul_ps(group_dots(w, x, 0), w->scale);
    const __m256 minimums = _mm256_cvtepi32_ps(_mm256_madd_epi16(w->minimums, x->group_sums));
    return _mm256_fmadd_ps(_mm256_fnmadd_ps(minimums, w->minimum, dots), x->scale, total);
}

TM_INLINE __m256 multiply_q3_k(const tm_lane_weights *w, const tm_lane_activations *x,
                               __m256 total) {
    return _mm256_fmadd_ps(group_dots(w, x, 4), _mm256_mul_ps(w->scale, x->scale), total);
}

TM_INLINE __m256 multiply_q6_k(const tm_lane_weights *w, const tm_lane_activations *x,
                               __m256 total) {
    return _mm256_fmadd_ps(group_dots(w, x, 32), _mm256_mul_ps(w->scale, x->scale), total);
}

#define KERNEL(type, type_id, usual_up_to)                                                         \
    TM_LANE_DOT_KERNEL(type, type_id, sizeof(tm_##type), tm_lane_format, usual_up_to,              \
                       unpack_##type, multiply_##type)

KERNEL(q2_k, TUNEMUL_Q2_K, 6);
KERNEL(q3_k, TUNEMUL_Q3_K, 8);
KERNEL(q6_k, TUNEMUL_Q6_K, 10);
