// Types of 32-value blocks with codes of four or five bits.
#include "backends/cpu/x86/avx2_blocks.h"
#include "types/q4_0.h"

TM_INLINE void unpack_q4_0(const uint8_t *unit, int64_t blocks, tm_lane_weights *w) {
    const uint8_t *addresses[8];
    tm_find_blocks(unit, blocks, sizeof(tm_q4_0), addresses);
    tm_read_nibbles(addresses, offsetof(tm_q4_0, nibbles), w->codes);
    w->scale = tm_leading_halves(addresses, blocks);
}

TM_UNPACK_BLOCKS(q4_1)
TM_UNPACK_BLOCKS(q5_0)
TM_UNPACK_BLOCKS(q5_1)
TM_UNPACK_BLOCKS(mxfp4)

// A 16-bit lane gathers 16 products: at most 16 * 15 * 127 = 30480.
TM_INLINE __m256 four_bit_dots(const tm_lane_weights *w, const tm_lane_activations *x) {
    return _mm256_mul_ps(tm_widen(tm_lane_products(w, x, 0, 8)), x->scale);
}

TM_INLINE __m256 multiply_q4_0(const tm_lane_weights *w, const tm_lane_activations *x,
                               __m256 total) {
    const __m256 centred = _mm256_fmadd_ps(x->sum, _mm256_set1_ps(-8), four_bit_dots(w, x));
    return _mm256_fmadd_ps(centred, w->scale, total);
}

TM_INLINE __m256 multiply_q4_1(const tm_lane_weights *w, const tm_lane_activations *x,
                               __m256 total) {
    return _mm256_fmadd_ps(four_bit_dots(w, x), w->scale,
                           _mm256_fmadd_ps(x->sum, w->minimum, total));
}

// 16-bit adds wrap, so only the centred sum must fit: 16 * 16 * 127 = 32512.
TM_INLINE __m256 multiply_five_bits(const tm_lane_weights *w, const tm_lane_activations *x,
                                    __m256 total) {
    const __m256i sums = _mm256_add_epi16(tm_lane_products(w, x, 0, 8), x->five_bit_centring);
    return _mm256_fmadd_ps(_mm256_mul_ps(tm_widen(sums), x->scale), w->scale, total);
}

TM_INLINE __m256 multiply_q5_1(const tm_lane_weights *w, const tm_lane_activations *x,
                               __m256 total) {
    return multiply_five_bits(w, x, _mm256_fmadd_ps(x->sum, w->minimum, total));
}

#define KERNEL(type, type_id, multiply)                                                            \
    TM_LANE_DOT_KERNEL(type, type_id, 8 * sizeof(tm_##type), tm_lane_format, 10, unpack_##type,    \
                       multiply)

KERNEL(q4_0, TUNEMUL_Q4_0, multiply_q4_0);
KERNEL(q4_1, TUNEMUL_Q4_1, multiply_q4_1);
KERNEL(q5_0, TUNEMUL_Q5_0, multiply_five_bits);
KERNEL(q5_1, TUNEMUL_Q5_1, multiply_q5_1);
KERNEL(mxfp4, TUNEMUL_MXFP4, multiply_five_bits);
