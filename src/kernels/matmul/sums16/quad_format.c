#define TM_EIGHT_LANES
#include "kernels/matmul/dots/dot.h"
#include "kernels/matmul/quantize.h"
#include "kernels/matmul/sums16/quad.h"

// Lane q of the four vectors is quad q.
typedef struct quantized {
    __m256 codes[4], step, squared_error;
} quantized;

TM_INLINE quantized quantize_values(const __m256 *values, int count, __m256 step) {
    const __m256 inverse = _mm256_div_ps(_mm256_set1_ps(1), step);
    quantized result = {.step = step};
    TM_UNROLL for (int i = 0; i < count; i++) {
        result.codes[i] = _mm256_round_ps(_mm256_mul_ps(values[i], inverse),
                                          _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
        const __m256 error = _mm256_fnmadd_ps(result.codes[i], step, values[i]);
        result.squared_error = _mm256_fmadd_ps(error, error, result.squared_error);
    }
    return result;
}

// For each lane, the larger of the sums of its positive and of its negative values.
TM_INLINE __m256 one_sided_sums(const __m256 *values, int count) {
    __m256 positive = _mm256_setzero_ps(), negative = _mm256_setzero_ps();
    TM_UNROLL for (int i = 0; i < count; i++) {
        positive = _mm256_add_ps(positive, _mm256_max_ps(values[i], _mm256_setzero_ps()));
        negative = _mm256_sub_ps(negative, _mm256_min_ps(values[i], _mm256_setzero_ps()));
    }
    return _mm256_max_ps(positive, negative);
}

// A slightly larger step rounds four values differently. The better of two lowers the error by an
// eighth, which brings it below that of one step for the whole block.
TM_INLINE quantized quantize_best(const __m256 *values, int count) {
    // Rounding adds at most 2 to a sum below 127.
    const __m256 step =
        _mm256_ceil_ps(_mm256_mul_ps(one_sided_sums(values, count), _mm256_set1_ps(1 / 126.9F)));
    const __m256 smallest_step = _mm256_max_ps(step, _mm256_set1_ps(1));
    const __m256 larger_step = _mm256_ceil_ps(_mm256_mul_ps(smallest_step, _mm256_set1_ps(1.012F)));
    quantized best = quantize_values(values, count, smallest_step);
    const quantized other = quantize_values(values, count, larger_step);
    const __m256 better = _mm256_cmp_ps(other.squared_error, best.squared_error, _CMP_LT_OQ);
    best.squared_error = _mm256_min_ps(best.squared_error, other.squared_error);
    best.step = _mm256_blendv_ps(best.step, other.step, better);
    TM_UNROLL for (int i = 0; i < count; i++) {
        best.codes[i] = _mm256_blendv_ps(best.codes[i], other.codes[i], better);
    }
    return best;
}

TM_INLINE float sum_lanes(__m256 v) {
    v = _mm256_hadd_ps(v, v);
    v = _mm256_hadd_ps(v, v);
    return _mm256_cvtss_f32(tm_join_halves(v, v));
}

TM_INLINE void store_block(const quantized *quads, __m256 second_step, bool heavy, float scale,
                           tm_quad_block *out) {
    __m256i codes[4];
    TM_UNROLL for (int i = 0; i < 4; i++) codes[i] = _mm256_cvtps_epi32(quads->codes[i]);
    const __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32(codes[0], codes[1]),
                                             _mm256_packs_epi32(codes[2], codes[3]));
    const __m256i order = _mm256_setr_epi8(0, 4, 1, 5, 8, 12, 9, 13, 2, 6, 3, 7, 10, 14, 11, 15, //
                                           0, 4, 1, 5, 8, 12, 9, 13, 2, 6, 3, 7, 10, 14, 11, 15);
    _mm256_storeu_si256((void *)out->codes, _mm256_shuffle_epi8(bytes, order));
    __m256i steps = _mm256_cvtps_epi32(quads->step);
    if (heavy)
        steps =
            tm_or(tm_or(steps, tm_shl32(_mm256_cvtps_epi32(second_step), 8)), tm_set32(INT16_MIN));
    _mm_storeu_si128((void *)out->steps, _mm_packs_epi32(_mm256_castsi256_si128(steps),
                                                         _mm256_extracti128_si256(steps, 1)));
    __m256 biases[2];
    TM_UNROLL for (size_t half = 0; half < 2; half++) {
        biases[half] =
            _mm256_fmadd_ps(quads->codes[2 * half], _mm256_set1_ps(128),
                            _mm256_mul_ps(quads->codes[2 * half + 1], _mm256_set1_ps(127)));
    }
    out->scale = scale;
    out->offset = -scale * sum_lanes(_mm256_fmadd_ps(biases[0], quads->step,
                                                     _mm256_mul_ps(biases[1], second_step)));
}

// Values are first brought within +-span, so steps stay under 4 * span / 126.9 * 1.012 + 2 = 8170.
// Those of a heavy unit, with two values each, stay under 127.
static const float light_span = 256000, heavy_span = 7800;

// Returns the squares of the errors, in those terms.
TM_INLINE __m256 prepare_block(const float *x, float largest, bool heavy, tm_quad_block *out) {
    const float span = heavy ? heavy_span : light_span;
    const __m256 inverse = _mm256_set1_ps(span / largest);
    const __m256 negated = _mm256_sub_ps(_mm256_setzero_ps(), inverse);
    __m256 values[4];
    TM_UNROLL for (size_t half = 0; half < 2; half++) {
        const __m256 low = _mm256_loadu2_m128(x + 16 * half + 8, x + 16 * half);
        const __m256 high = _mm256_loadu2_m128(x + 16 * half + 12, x + 16 * half + 4);
        values[2 * half] =
            _mm256_mul_ps(_mm256_shuffle_ps(low, high, _MM_SHUFFLE(2, 0, 2, 0)), inverse);
        values[2 * half + 1] =
            _mm256_mul_ps(_mm256_shuffle_ps(low, high, _MM_SHUFFLE(3, 1, 3, 1)), negated);
    }
    quantized quads = quantize_best(values, heavy ? 2 : 4);
    const quantized seconds = heavy ? quantize_best(values + 2, 2) : quads;
    if (heavy) memcpy(quads.codes + 2, seconds.codes, 2 * sizeof(__m256));
    store_block(&quads, seconds.step, heavy, largest * (1 / span), out);
    return quads.squared_error;
}

// A unit is heavy if quads err over 1.2 times as much as 127 steps of each block's largest would.
// Gaussian units hardly ever do, and for any distribution the mean stays under 1.15.
static void prepare(const float *x, int64_t count, void *unit) {
    tm_quad_activations *out = unit;
    const int64_t blocks = count / 32;
    float largest[8], overall = 0, allowed = 0;
    for (int64_t b = 0; b < blocks; b++) {
        const float found = tm_largest_magnitude(x + 32 * b, 32);
        largest[b] = found < 0x1p-107F ? 0x1p-107F : found;
        if (largest[b] > overall) overall = largest[b];
    }
    __m256 errors = _mm256_setzero_ps();
    for (int64_t b = 0; b < blocks; b++) {
        const float share = largest[b] / overall * (largest[b] / overall);
        errors = _mm256_fmadd_ps(prepare_block(x + 32 * b, largest[b], false, &out->blocks[b]),
                                 _mm256_set1_ps(share), errors);
        allowed += share * (1.2F * 1.2F * 32 / 12 * (light_span / 127) * (light_span / 127));
    }
    const bool is_heavy = sum_lanes(errors) > allowed;
    for (int64_t b = 0; is_heavy && b < blocks; b++)
        prepare_block(x + 32 * b, largest[b], true, &out->blocks[b]);
}

const tm_format TM_OWN(quad_format) = {sizeof(tm_quad_activations), prepare};

static void prepare_lanes(const float *x, int64_t count, void *unit) {
    tm_lane_activations *out = unit;
    tm_quad_activations quads;
    memset(&quads.blocks[count / 32], 0, (size_t)(8 - count / 32) * sizeof(tm_quad_block));
    prepare(x, count, &quads);
    const uint8_t *blocks[8];
    for (int b = 0; b < 8; b++) blocks[b] = (const uint8_t *)&quads.blocks[b];
    tm_load_transposed(blocks, offsetof(tm_quad_block, codes), (tm_ints *)out->codes);
    tm_load_transposed(blocks, offsetof(tm_quad_block, codes) + 16, (tm_ints *)out->codes + 4);
    tm_load_transposed(blocks, offsetof(tm_quad_block, steps), (tm_ints *)out->steps);
    __m256i last[4]; // each block's last 16 bytes end with its scale and offset
    tm_load_transposed(blocks, sizeof(tm_quad_block) - 16, last);
    tm_store(out->scale, last[2]);
    tm_store(out->offset, last[3]);
}

const tm_format TM_OWN(quad_lane_format) = {sizeof(tm_lane_activations), prepare_lanes};
