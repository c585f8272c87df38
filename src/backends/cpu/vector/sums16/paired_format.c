#define TM_EIGHT_LANES
#include "backends/cpu/vector/rounding.h"
#include "backends/cpu/vector/sums16/paired.h"

// Rounds the unit, and returns the largest of the sums that the format limits.
TM_INLINE int round_unit(const float *x, float step, bool six_bit, tm_paired_activations *out) {
    const float inverse = 1 / step;
    __m256i codes[8], lanes[8];
    TM_UNROLL for (size_t i = 0; i < 8; i += 2) {
        const __m256i a = tm_round_to_bytes(x + 32 * i, inverse);
        const __m256i b = tm_round_to_bytes(x + 32 * i + 32, inverse);
        const __m256i low = _mm256_unpacklo_epi16(a, b), high = _mm256_unpackhi_epi16(a, b);
        codes[i] = _mm256_permute2x128_si256(low, high, 0x20);
        codes[i + 1] = _mm256_permute2x128_si256(low, high, 0x31);
    }
    memcpy(out->codes, codes, sizeof codes);
    out->scale = step;

    tm_transpose_blocks(out->codes, lanes);
    __m256i sums = tm_sum_bytes(lanes, 8);
    TM_UNROLL for (int i = 0; i < 8; i++) lanes[i] = _mm256_abs_epi8(lanes[i]);
    __m256i limited = tm_sum_bytes(lanes, 8);
    if (six_bit) {
        sums = _mm256_mullo_epi16(sums, _mm256_set1_epi16(-32));
    } else {
        sums = _mm256_add_epi16(sums, _mm256_shuffle_epi32(sums, _MM_SHUFFLE(2, 3, 0, 1)));
        limited = _mm256_add_epi16(limited, _mm256_shuffle_epi32(limited, _MM_SHUFFLE(2, 3, 0, 1)));
        // The sum of the codes with the commoner sign.
        limited = _mm256_srli_epi16(_mm256_add_epi16(limited, _mm256_abs_epi16(sums)), 1);
    }
    memcpy(out->sums, &sums, sizeof sums);
    limited = _mm256_srli_epi32(_mm256_max_epi16(limited, _mm256_slli_epi32(limited, 16)), 16);
    return tm_largest_lane(limited);
}

TM_INLINE void prepare(const float *x, bool six_bit, tm_paired_activations *out) {
    const int limit = six_bit ? 1023 : 2184;
    const float step = tm_largest_magnitude(x, TM_UNIT) * (1.0F / 127);
    const int largest = round_unit(x, step, six_bit, out);
    if (largest > limit)
        round_unit(x, tm_coarser_step(step, largest, limit, six_bit ? 16 : 32), six_bit, out);
}

static void prepare_4_bit(const float *x, int64_t count, void *unit) {
    (void)count;
    prepare(x, false, unit);
}

static void prepare_6_bit(const float *x, int64_t count, void *unit) {
    (void)count;
    prepare(x, true, unit);
}

const tm_format TM_OWN(paired_4_bit_format) = {sizeof(tm_paired_activations), prepare_4_bit};
const tm_format TM_OWN(paired_6_bit_format) = {sizeof(tm_paired_activations), prepare_6_bit};
