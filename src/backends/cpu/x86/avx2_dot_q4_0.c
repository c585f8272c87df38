#include "backends/cpu/x86/avx2_dot.h"
#include "types/q4_0.h"

TM_INLINE void unpack(const uint8_t *unit, int64_t blocks, tm_lane_weights *w) {
    const uint8_t *addresses[8];
    __m256i nibbles[4];
    tm_find_blocks(unit, blocks, sizeof(tm_q4_0), addresses);
    tm_load_transposed(addresses, offsetof(tm_q4_0, nibbles), nibbles);
    TM_UNROLL for (int s = 0; s < 4; s++) {
        w->codes[s] = tm_low_nibbles(nibbles[s]);
        w->codes[s + 4] = tm_high_nibbles(nibbles[s]);
    }
    w->scale = tm_leading_halves(addresses, blocks);
}

// A 16-bit lane gathers 16 products: at most 16 * 15 * 127 = 30480.
TM_INLINE __m256 multiply(const tm_lane_weights *w, const tm_lane_activations *x, __m256 total) {
    const __m256 biased = _mm256_mul_ps(tm_widen(tm_lane_products(w, x, 0, 8)), x->scale);
    return _mm256_fmadd_ps(_mm256_fmadd_ps(x->sum, _mm256_set1_ps(-8), biased), w->scale, total);
}

TM_LANE_DOT_KERNEL(tm_avx2_dot_q4_0, TUNEMUL_Q4_0, 8 * sizeof(tm_q4_0), tm_lane_format, 10);
