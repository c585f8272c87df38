#include "backends/cpu/x86/avx2_dot.h"
#include "backends/cpu/x86/avx2_q6_k.h"

TM_INLINE void unpack(const uint8_t *unit, int64_t blocks, tm_lane_weights *w) {
    (void)blocks;
    const tm_q6_k *block = (const tm_q6_k *)unit;
    TM_UNROLL for (size_t s = 0; s < 8; s += 4) {
        tm_q6_k_codes(tm_load_halves(&block->nibbles[0][0][4 * s], &block->nibbles[1][0][4 * s]),
                      tm_load_halves(&block->nibbles[0][1][4 * s], &block->nibbles[1][1][4 * s]),
                      tm_load_halves(&block->pairs[0][4 * s], &block->pairs[1][4 * s]),
                      &w->codes[s]);
        tm_transpose_halves(&w->codes[s]);
    }
    // Each lane gets its first group's factor twice, and then its second's.
    const __m256i factors = _mm256_cvtepi8_epi16(_mm_loadu_si128((const void *)block->factors));
    const __m256i firsts = _mm256_setr_epi8(0, 1, 0, 1, 4, 5, 4, 5, 8, 9, 8, 9, 12, 13, 12, 13, //
                                            0, 1, 0, 1, 4, 5, 4, 5, 8, 9, 8, 9, 12, 13, 12, 13);
    w->factors[0] = _mm256_shuffle_epi8(factors, firsts);
    w->factors[1] = _mm256_shuffle_epi8(factors, _mm256_add_epi8(firsts, _mm256_set1_epi8(2)));
    w->scale = _mm256_cvtph_ps(_mm_set1_epi16((short)tm_load_u16(&block->scale)));
}

// 16-bit adds wrap, so only the centred sum of 8 products must fit: 8 * 32 * 127 = 32512.
TM_INLINE __m256i group_dots(const tm_lane_weights *w, const tm_lane_activations *x, int group) {
    const __m256i sum = _mm256_add_epi16(tm_lane_products(w, x, 4 * group, 4), x->centring[group]);
    return _mm256_madd_epi16(sum, w->factors[group]);
}

TM_INLINE __m256 multiply(const tm_lane_weights *w, const tm_lane_activations *x, __m256 total) {
    const __m256i dots = _mm256_add_epi32(group_dots(w, x, 0), group_dots(w, x, 1));
    return _mm256_fmadd_ps(_mm256_cvtepi32_ps(dots), _mm256_mul_ps(w->scale, x->scale), total);
}

TM_LANE_DOT_KERNEL(tm_avx2_dot_q6_k, TUNEMUL_Q6_K, sizeof(tm_q6_k), tm_lane_format, 10);
