#include "backends/cpu/x86/avx2_dot.h"
#include "types/q8_0.h"

TM_INLINE void unpack(const uint8_t *unit, int64_t blocks, tm_lane_weights *w) {
    const uint8_t *addresses[8];
    tm_find_blocks(unit, blocks, sizeof(tm_q8_0), addresses);
    tm_load_transposed(addresses, offsetof(tm_q8_0, codes), w->codes);
    tm_load_transposed(addresses, offsetof(tm_q8_0, codes) + 16, w->codes + 4);
    w->scale = tm_gather_halves(addresses, offsetof(tm_q8_0, scale));
}

// The multiply wants one side unsigned, so the weight's sign moves to the activation. A 16-bit lane
// holds two products: at most 2 * 128 * 127 = 32512.
TM_INLINE __m256 multiply(const tm_lane_weights *w, const tm_lane_activations *x, __m256 total) {
    __m256i sum = _mm256_setzero_si256();
    TM_UNROLL for (int s = 0; s < 8; s++) {
        const __m256i pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(w->codes[s]),
                                                   _mm256_sign_epi8(x->codes[s], w->codes[s]));
        sum = _mm256_add_epi32(sum, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
        TM_PIN(sum);
    }
    return _mm256_fmadd_ps(_mm256_mul_ps(_mm256_cvtepi32_ps(sum), x->scale), w->scale, total);
}

TM_LANE_DOT_KERNEL(tm_avx2_dot_q8_0, TUNEMUL_Q8_0, 8 * sizeof(tm_q8_0));
