#include "backends/cpu/x86/avx2_dot.h"
#include "types/q4_k.h"

// Lane g takes its low bits from one byte of the header and, from group 4 on, its top two from
// another. With those two bytes side by side in each 16-bit half, factors go below and minimums
// above, and one pass serves both.
TM_INLINE void unpack_scales(const uint8_t *unit, tm_lane_weights *w) {
    const __m256i header = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)unit));
    const __m256i bytes = _mm256_shuffle_epi8(
        header, _mm256_setr_epi8(4, -1, 8, -1, 5, -1, 9, -1, 6, -1, 10, -1, 7, -1, 11, -1, //
                                 12, 4, 12, 8, 13, 5, 13, 9, 14, 6, 14, 10, 15, 7, 15, 11));
    const __m256i tops = _mm256_and_si256(_mm256_srli_epi16(bytes, 10), _mm256_set1_epi16(0x30));
    const __m256i lows =
        _mm256_and_si256(bytes, _mm256_setr_epi32(0x3f003f, 0x3f003f, 0x3f003f, 0x3f003f, //
                                                  0xf0000f, 0xf0000f, 0xf0000f, 0xf0000f));
    const __m256i factors = _mm256_and_si256(_mm256_or_si256(lows, tops), _mm256_set1_epi32(63));
    const __m256i minimums =
        _mm256_or_si256(_mm256_srlv_epi32(lows, _mm256_setr_epi32(16, 16, 16, 16, 20, 20, 20, 20)),
                        _mm256_srli_epi32(tops, 16));
    const __m256 scales = _mm256_cvtph_ps(_mm_set1_epi32((int)tm_load_u32(unit)));
    w->scale = _mm256_mul_ps(_mm256_cvtepi32_ps(factors), _mm256_moveldup_ps(scales));
    w->minimum = _mm256_mul_ps(_mm256_cvtepi32_ps(minimums), _mm256_movehdup_ps(scales));
}

TM_INLINE __m256i group_codes(__m256 runs) {
    const __m256i shifts = _mm256_setr_epi32(0, 4, 0, 4, 0, 4, 0, 4);
    return tm_low_nibbles(_mm256_srlv_epi32(_mm256_castps_si256(runs), shifts));
}

TM_INLINE void unpack(const uint8_t *unit, int64_t blocks, tm_lane_weights *w) {
    (void)blocks;
    const tm_q4_k *block = (const tm_q4_k *)unit;
    TM_UNROLL for (size_t s = 0; s < 8; s += 4) {
        const __m256 even = _mm256_castsi256_ps(
            tm_load_halves(&block->nibbles[0][4 * s], &block->nibbles[2][4 * s]));
        const __m256 odd = _mm256_castsi256_ps(
            tm_load_halves(&block->nibbles[1][4 * s], &block->nibbles[3][4 * s]));
        // Each run lands in two lanes, of which the second takes the high nibbles.
        w->codes[s] = group_codes(_mm256_shuffle_ps(even, odd, _MM_SHUFFLE(0, 0, 0, 0)));
        w->codes[s + 1] = group_codes(_mm256_shuffle_ps(even, odd, _MM_SHUFFLE(1, 1, 1, 1)));
        w->codes[s + 2] = group_codes(_mm256_shuffle_ps(even, odd, _MM_SHUFFLE(2, 2, 2, 2)));
        w->codes[s + 3] = group_codes(_mm256_shuffle_ps(even, odd, _MM_SHUFFLE(3, 3, 3, 3)));
    }
    unpack_scales(unit, w);
}

// A 16-bit lane gathers 16 products: at most 16 * 15 * 127 = 30480.
TM_INLINE __m256 multiply(const tm_lane_weights *w, const tm_lane_activations *x, __m256 total) {
    const __m256 dots = _mm256_mul_ps(tm_widen(tm_lane_products(w, x, 0, 8)), x->scale);
    return _mm256_fmadd_ps(dots, w->scale, _mm256_fnmadd_ps(x->sum, w->minimum, total));
}

TM_LANE_DOT_KERNEL(tm_avx2_dot_q4_k, TUNEMUL_Q4_K, sizeof(tm_q4_k), tm_lane_format, 10);
