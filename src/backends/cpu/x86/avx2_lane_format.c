#include "backends/cpu/x86/avx2_dot.h"
#include "backends/cpu/x86/avx2_rounding.h"

static void prepare(const float *x, int64_t count, void *unit) {
    tm_lane_activations *out = unit;
    __m256i blocks[8];
    float scales[8];
    tm_round_blocks(x, count, blocks, scales);
    tm_transpose_blocks(blocks, out->codes);
    const __m256i front = tm_sum_bytes(out->codes, 4), back = tm_sum_bytes(out->codes + 4, 4);
    out->scale = _mm256_loadu_ps(scales);
    out->sum = _mm256_mul_ps(tm_widen(_mm256_add_epi16(front, back)), out->scale);
    out->five_bit_centring =
        _mm256_mullo_epi16(_mm256_add_epi16(front, back), _mm256_set1_epi16(-16));
    const __m256i one = _mm256_set1_epi16(1);
    out->group_sums = _mm256_blend_epi16(_mm256_madd_epi16(front, one),
                                         _mm256_slli_epi32(_mm256_madd_epi16(back, one), 16), 0xaa);
    out->centring[0] = _mm256_mullo_epi16(front, _mm256_set1_epi16(-32));
    out->centring[1] = _mm256_mullo_epi16(back, _mm256_set1_epi16(-32));
}

const tm_format tm_lane_format = {sizeof(tm_lane_activations), prepare};
