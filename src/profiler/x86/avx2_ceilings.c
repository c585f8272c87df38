#include "backends/cpu/x86/avx2.h"
#include "profiler/ceilings.h"

enum { CHAINS = 12 };

int64_t tm_avx2_integer_loop(int64_t turns) {
    __m256i sums[CHAINS] = {0}, w = _mm256_set1_epi8(3), x = _mm256_set1_epi8(5);
    for (int64_t turn = 0; turn < turns; turn++) {
        TM_UNROLL for (int i = 0; i < CHAINS; i++) {
            TM_PIN(x);
            sums[i] = _mm256_add_epi16(sums[i], _mm256_maddubs_epi16(w, x));
            TM_PIN(sums[i]);
        }
    }
    return turns * CHAINS * 32 * 2;
}

int64_t tm_avx2_float_loop(int64_t turns) {
    __m256 sums[CHAINS] = {0}, x = _mm256_set1_ps(0.5F);
    for (int64_t turn = 0; turn < turns; turn++) {
        TM_PIN(x);
        TM_UNROLL for (int i = 0; i < CHAINS; i++) {
            sums[i] = _mm256_fmadd_ps(x, x, sums[i]);
            TM_PIN(sums[i]);
        }
    }
    return turns * CHAINS * 8 * 2;
}
