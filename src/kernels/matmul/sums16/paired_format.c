#define TM_EIGHT_LANES
#include "kernels/matmul/quantize.h"
#include "kernels/matmul/sums16/paired.h"

TM_INLINE bool any_exceeds(tm_ints words, int16_t limit) {
    return _mm256_movemask_epi8(_mm256_cmpgt_epi16(words, tm_set16(limit))) != 0;
}

TM_INLINE tm_ints add_neighbours(tm_ints sums) {
    return tm_add16(tm_even_lanes(sums, sums), tm_odd_lanes(sums, sums));
}

static void prepare(const float *x, int16_t sums_factor, tm_paired_activations *out) {
    out->scale = tm_largest_magnitude(x, TM_UNIT) * (1.0F / 127);
    const float inverse = 1 / out->scale;
    TM_UNROLL for (size_t i = 0; i < 8; i += 2) {
        const tm_ints a = tm_quantize(x + 32 * i, inverse);
        const tm_ints b = tm_quantize(x + 32 * i + 32, inverse);
        const tm_ints low = tm_zip16_low(a, b), high = tm_zip16_high(a, b);
        tm_store(out->codes[i], _mm256_permute2x128_si256(low, high, 0x20));
        tm_store(out->codes[i + 1], _mm256_permute2x128_si256(low, high, 0x31));
    }

    tm_ints lanes[8];
    tm_transpose_blocks(out->codes, lanes);
    const tm_ints sums = tm_sum_bytes(lanes, 8);
    const tm_ints run_sums = add_neighbours(sums);
    tm_store(out->sums, tm_mul16(sums, tm_set16(sums_factor)));
    _mm_storeu_si128((void *)out->run_sums,
                     _mm256_castsi256_si128(_mm256_permute4x64_epi64(run_sums, 0x08)));

    TM_UNROLL for (int i = 0; i < 8; i++) lanes[i] = tm_abs8(lanes[i]);
    const tm_ints magnitudes = tm_sum_bytes(lanes, 8);
    out->has_heavy_group = any_exceeds(magnitudes, 1023);
    // This is twice the sum of the codes with the commoner sign.
    out->has_heavy_run =
        any_exceeds(tm_add16(add_neighbours(magnitudes), _mm256_abs_epi16(run_sums)), 2 * 2184);
}

static void prepare_centring(const float *x, int64_t count, void *unit) {
    (void)count;
    prepare(x, -32, unit);
}

static void prepare_sums(const float *x, int64_t count, void *unit) {
    (void)count;
    prepare(x, 1, unit);
}

const tm_format TM_OWN(paired_format) = {sizeof(tm_paired_activations), prepare_centring};
const tm_format TM_OWN(paired_sums_format) = {sizeof(tm_paired_activations), prepare_sums};
