// q4_K and q5_K. Each byte holds codes of two groups, so the bytes are transposed before their
// nibbles are split, which halves the shuffles. A vector's halves are then the first and last 16
// values of four groups: codes[0..3] of groups 0, 2, 4 and 6, and codes[4..7] of 1, 3, 5 and 7.
// Scales are in that order.
#include "backends/cpu/x86/avx2_dot.h"
#include "backends/cpu/x86/avx2_rounding.h"
#include "types/q5_k.h"

// Adds the halves of `even` in the low half, and those of `odd` in the high one.
TM_INLINE __m256i join_halves(__m256i even, __m256i odd) {
    return _mm256_add_epi16(_mm256_blend_epi32(even, odd, 0xf0),
                            _mm256_permute2x128_si256(even, odd, 0x21));
}

static void prepare(const float *x, int64_t count, void *unit) {
    (void)count;
    tm_lane_activations *out = unit;
    float scales[8];
    for (size_t i = 0; i < 8; i++)
        out->codes[i] = tm_round_block(x + 32 * (i % 4 * 2 + i / 4), &scales[i]);
    tm_transpose_halves(out->codes);
    tm_transpose_halves(out->codes + 4);
    out->scale = _mm256_loadu_ps(scales);
    const __m256i sums = join_halves(tm_sum_bytes(out->codes, 4), tm_sum_bytes(out->codes + 4, 4));
    out->sum = _mm256_mul_ps(tm_widen(sums), out->scale);
}

static const tm_format format = {sizeof(tm_lane_activations), prepare};

// A six-bit field lies in one byte or, from group 4 on, in two. With those side by side and masked,
// one multiply lines their bits up: a lane gets 4 times its factor, then 16 times its minimum.
TM_INLINE void unpack_scales(const uint8_t *unit, tm_lane_weights *w) {
    const __m256i header = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)unit));
    const __m256i bytes = _mm256_shuffle_epi8(
        header, _mm256_setr_epi8(4, -1, 8, -1, 6, -1, 10, -1, 12, 4, 12, 8, 14, 6, 14, 10, //
                                 5, -1, 9, -1, 7, -1, 11, -1, 13, 5, 13, 9, 15, 7, 15, 11));
    const long long whole = 0x003f003f003f003f, split = (long long)0xc0f0c00fc0f0c00fU;
    const long long whole_by = 0x0010000400100004, split_by = 0x0401010404010104;
    const __m256i fields = _mm256_maddubs_epi16(
        _mm256_and_si256(bytes, _mm256_setr_epi64x(whole, split, whole, split)),
        _mm256_setr_epi64x(whole_by, split_by, whole_by, split_by));
    w->factors[0] = _mm256_shuffle_epi8(
        fields, _mm256_setr_epi8(0, 1, 0, 1, 4, 5, 4, 5, 8, 9, 8, 9, 12, 13, 12, 13, //
                                 0, 1, 0, 1, 4, 5, 4, 5, 8, 9, 8, 9, 12, 13, 12, 13));
    const __m256 scales = _mm256_mul_ps(
        _mm256_cvtph_ps(_mm_set1_epi32((int)tm_load_u32(unit))),
        _mm256_setr_ps(0.25F, 0.0625F, 0.25F, 0.0625F, 0.25F, 0.0625F, 0.25F, 0.0625F));
    w->scale = _mm256_moveldup_ps(scales);
    w->minimum = _mm256_mul_ps(_mm256_cvtepi32_ps(_mm256_srli_epi32(fields, 16)),
                               _mm256_movehdup_ps(scales));
}

TM_INLINE void unpack_nibbles(const uint8_t nibbles[4][32], tm_lane_weights *w) {
    __m256i runs[4];
    TM_UNROLL for (int r = 0; r < 4; r++) runs[r] = _mm256_loadu_si256((const void *)nibbles[r]);
    tm_transpose_halves(runs);
    TM_UNROLL for (int s = 0; s < 4; s++) {
        w->codes[s] = tm_low_nibbles(runs[s]);
        w->codes[s + 4] = tm_high_nibbles(runs[s]);
    }
}

TM_INLINE void unpack_q4_k(const uint8_t *unit, int64_t blocks, tm_lane_weights *w) {
    (void)blocks;
    unpack_nibbles(((const tm_q4_k *)unit)->nibbles, w);
    unpack_scales(unit, w);
}

TM_INLINE void unpack_q5_k(const uint8_t *unit, int64_t blocks, tm_lane_weights *w) {
    (void)blocks;
    const tm_q5_k *block = (const tm_q5_k *)unit;
    unpack_nibbles(block->nibbles, w);
    const __m256i bits = _mm256_loadu_si256((const void *)block->fifth_bits);
    TM_UNROLL for (int s = 0; s < 4; s++) {
        const __m256i own = _mm256_srlv_epi32(tm_spread_four(bits, s), tm_even_shifts());
        w->codes[s] = _mm256_or_si256(w->codes[s], tm_move_bits(own, 0, 4, 16));
        w->codes[s + 4] = _mm256_or_si256(w->codes[s + 4], tm_move_bits(own, 1, 4, 16));
    }
    unpack_scales(unit, w);
    w->scale = _mm256_mul_ps(w->scale, _mm256_cvtepi32_ps(_mm256_srli_epi32(w->factors[0], 16)));
}

// A 16-bit lane gathers 16 products: at most 16 * 15 * 127 = 30480.
TM_INLINE __m256 multiply_q4_k(const tm_lane_weights *w, const tm_lane_activations *x,
                               __m256 total) {
    const __m256i sums = join_halves(tm_lane_products(w, x, 0, 4), tm_lane_products(w, x, 4, 4));
    const __m256 dots =
        _mm256_mul_ps(_mm256_cvtepi32_ps(_mm256_madd_epi16(sums, w->factors[0])), x->scale);
    return _mm256_fmadd_ps(dots, w->scale, _mm256_fnmadd_ps(x->sum, w->minimum, total));
}

// Only 8 products fit, 8 * 31 * 127 = 31496, so the halves are widened before they are joined.
TM_INLINE __m256 multiply_q5_k(const tm_lane_weights *w, const tm_lane_activations *x,
                               __m256 total) {
    const __m256 even = tm_widen(tm_lane_products(w, x, 0, 4));
    const __m256 odd = tm_widen(tm_lane_products(w, x, 4, 4));
    const __m256 dots =
        _mm256_add_ps(_mm256_blend_ps(even, odd, 0xf0), _mm256_permute2f128_ps(even, odd, 0x21));
    return _mm256_fmadd_ps(_mm256_mul_ps(dots, x->scale), w->scale,
                           _mm256_fnmadd_ps(x->sum, w->minimum, total));
}

TM_LANE_DOT_KERNEL(q4_k, TUNEMUL_Q4_K, sizeof(tm_q4_k), format, 10, unpack_q4_k, multiply_q4_k);
TM_LANE_DOT_KERNEL(q5_k, TUNEMUL_Q5_K, sizeof(tm_q5_k), format, 10, unpack_q5_k, multiply_q5_k);
