#include "backends/cpu/x86/avx2_dot.h"
#include "backends/cpu/x86/avx2_quad.h"
#include "types/q8_0.h"

TM_INLINE void unpack(const uint8_t *unit, int64_t blocks, tm_lane_weights *w) {
    const uint8_t *addresses[8];
    tm_find_blocks(unit, blocks, sizeof(tm_q8_0), addresses);
    tm_load_transposed(addresses, offsetof(tm_q8_0, codes), w->codes);
    tm_load_transposed(addresses, offsetof(tm_q8_0, codes) + 16, w->codes + 4);
    TM_UNROLL for (int s = 0; s < 8; s++) {
        w->codes[s] = _mm256_xor_si256(w->codes[s], _mm256_set1_epi16(TM_QUAD_WEIGHT_XOR));
    }
    w->scale = tm_leading_halves(addresses, blocks);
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

TM_LANE_DOT_KERNEL(tm_avx2_dot_q8_0, TUNEMUL_Q8_0, 8 * sizeof(tm_q8_0), tm_quad_lane_format, 16);
