// Types whose codes use all eight bits, on activations in quads.
#include "backends/cpu/x86/avx2_blocks.h"

// These two replace the readers' scales, since blocks of one row have a cheaper way to them.
TM_INLINE void unpack_q8_0(const uint8_t *unit, int64_t blocks, tm_lane_weights *w) {
    const uint8_t *addresses[8];
    tm_find_blocks(unit, blocks, sizeof(tm_q8_0), addresses);
    tm_read_q8_0(addresses, 0, w);
    w->scale = tm_leading_halves(addresses, blocks);
}

TM_INLINE void unpack_iq4_nl(const uint8_t *unit, int64_t blocks, tm_lane_weights *w) {
    const uint8_t *addresses[8];
    tm_find_blocks(unit, blocks, sizeof(tm_iq4_nl), addresses);
    tm_read_iq4_nl(addresses, 0, w);
    w->scale = tm_leading_halves(addresses, blocks);
}

TM_INLINE void unpack_iq4_xs(const uint8_t *unit, int64_t blocks, tm_lane_weights *w) {
    (void)blocks;
    const uint8_t *addresses[8];
    tm_find_blocks(unit, 8, 16, addresses);
    tm_read_iq4_codes(addresses, offsetof(tm_iq4_xs, nibbles), w->codes);
    w->scale =
        _mm256_mul_ps(tm_broadcast_half(unit),
                      tm_iq4_xs_factors(tm_broadcast_bytes(unit), tm_broadcast_bytes(unit + 4),
                                        _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)));
}

TM_INLINE __m256 multiply(const tm_lane_weights *w, const tm_lane_activations *x, __m256 total) {
    __m256i dots = _mm256_setzero_si256();
    TM_UNROLL for (int s = 0; s < 4; s++) {
        const __m256i quads =
            _mm256_add_epi16(_mm256_maddubs_epi16(w->codes[s], x->codes[2 * s]),
                             _mm256_maddubs_epi16(w->codes[s + 4], x->codes[2 * s + 1]));
        dots = _mm256_add_epi32(dots, _mm256_madd_epi16(quads, x->steps[s]));
        TM_PIN(dots);
    }
    return _mm256_fmadd_ps(_mm256_fmadd_ps(_mm256_cvtepi32_ps(dots), x->scale, x->offset), w->scale,
                           total);
}

#define KERNEL(type, type_id, unit_bytes)                                                          \
    TM_LANE_DOT_KERNEL(type, type_id, unit_bytes, tm_quad_lane_format, 16, unpack_##type, multiply)

KERNEL(q8_0, TUNEMUL_Q8_0, 8 * sizeof(tm_q8_0));
KERNEL(iq4_nl, TUNEMUL_IQ4_NL, 8 * sizeof(tm_iq4_nl));
KERNEL(iq4_xs, TUNEMUL_IQ4_XS, sizeof(tm_iq4_xs));
