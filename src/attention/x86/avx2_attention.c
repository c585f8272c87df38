// In a wide panel a lane is a query row, so keys and values are broadcast as the cache holds them
// and a softmax never crosses lanes. In a narrow one lanes run along the head.
#include <math.h>

#include "attention/kernel.h"
#include "backends/cpu/x86/avx2_floats.h"
#include "base/size.h"
#include "types/q8_0.h"

enum { TILE_ROWS = 6, ROWS_AHEAD = 16 };

static bool loads(tunemul_type type) {
    return type == TUNEMUL_F16 || type == TUNEMUL_F32 || type == TUNEMUL_Q8_0;
}

TM_INLINE void load_q8_0(const tm_q8_0 *blocks, int64_t length, float *values) {
    for (; length > 0; length -= 32, blocks++, values += 32) {
        const __m256 scale = tm_broadcast_half(&blocks->scale);
        TM_UNROLL for (int i = 0; i < 32; i += 8) {
            const __m256i codes = _mm256_cvtepi8_epi32(_mm_loadu_si64(blocks->codes + i));
            _mm256_store_ps(values + i, _mm256_mul_ps(_mm256_cvtepi32_ps(codes), scale));
        }
    }
}

TM_INLINE void load_floats(const uint8_t *row, tunemul_type type, int64_t length, float *values) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < length; i += 8)
        _mm256_store_ps(values + i, tm_load_floats(row + i * tm_float_bytes(type), type));
}

static void load(tunemul_type type, const uint8_t *rows, int64_t stride, int64_t length,
                 int64_t count, float *values) {
    const int64_t bytes = tm_row_bytes(tm_type_find(type), length);
    for (; count > 0; count--, rows += stride, values += length) {
        // Other heads lie between the rows, which hides them from the hardware's prefetchers.
        for (int64_t at = 0; at < bytes; at += TM_CACHE_LINE)
            __builtin_prefetch(rows + ROWS_AHEAD * stride + at);
        if (type == TUNEMUL_F16) load_floats(rows, TUNEMUL_F16, length, values);
        else if (type == TUNEMUL_F32) load_floats(rows, TUNEMUL_F32, length, values);
        else load_q8_0((const tm_q8_0 *)rows, length, values);
    }
}

TM_INLINE bool sixteen_are(const tm_half *mask, uint16_t bits) {
    const __m256i same =
        _mm256_cmpeq_epi16(_mm256_loadu_si256((const void *)mask), _mm256_set1_epi16((short)bits));
    return _mm256_movemask_epi8(same) == -1;
}

static tm_visible read_mask(const tm_half *mask, int64_t count) {
    int64_t zeros = 0, end = count;
    while (zeros + 16 <= end && sixteen_are(mask + zeros, 0)) zeros += 16;
    while (zeros < end && tm_load_u16(mask + zeros) == 0) zeros++;
    while (end - 16 >= zeros && sixteen_are(mask + end - 16, TM_HALF_MINUS_INFINITY)) end -= 16;
    while (end > zeros && tm_load_u16(mask + end - 1) == TM_HALF_MINUS_INFINITY) end--;
    return (tm_visible){zeros, end};
}

// For x <= 0, by a polynomial fitted to 2^f within 2e-7. Below 2^-60 it gives 0, so that no later
// product is subnormal. A NaN stays one.
TM_INLINE __m256 exponential(__m256 x) {
    static const float series[] = {1.3218677e-3F, 9.6717072e-3F, 5.5508931e-2F,
                                   2.4022238e-1F, 6.9314686e-1F, 1};
    const __m256 power = _mm256_mul_ps(x, _mm256_set1_ps(1.44269504F));
    // The sum rounds to a whole number, and leaves it in the low bits as a float's exponent.
    const __m256 shift = _mm256_set1_ps(0x1.8p23F + 127), whole = _mm256_add_ps(power, shift);
    const __m256 fraction = _mm256_sub_ps(power, _mm256_sub_ps(whole, shift));
    __m256 value = _mm256_set1_ps(series[0]);
    TM_UNROLL for (size_t i = 1; i < TM_COUNT(series); i++) {
        value = _mm256_fmadd_ps(value, fraction, _mm256_set1_ps(series[i]));
    }
    const __m256 scale = _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(whole), 23));
    const __m256 counts = _mm256_cmp_ps(power, _mm256_set1_ps(-60), _CMP_NLT_UQ);
    return _mm256_mul_ps(_mm256_and_ps(value, counts), _mm256_and_ps(scale, counts));
}

// tanh |x| = (1 - e) / (1 + e), where e = exp(-2 |x|).
static void cap_scores(float *scores, int64_t count, float cap) {
    const __m256 sign = _mm256_set1_ps(-0.0F), one = _mm256_set1_ps(1);
    for (int64_t i = 0; i < count; i += 8) {
        const __m256 x = _mm256_load_ps(scores + i);
        const __m256 e =
            exponential(_mm256_mul_ps(_mm256_or_ps(x, sign), _mm256_set1_ps(2 / fabsf(cap))));
        const __m256 tangent = _mm256_div_ps(_mm256_sub_ps(one, e), _mm256_add_ps(one, e));
        _mm256_store_ps(scores + i, _mm256_mul_ps(_mm256_xor_ps(tangent, _mm256_and_ps(x, sign)),
                                                  _mm256_set1_ps(fabsf(cap))));
    }
}

// out[row] = kept * out[row] + the sum over steps of panel[step] * scalars[row][step].
TM_INLINE void wide_tile(const float *panel, const float *scalars, int64_t row_stride,
                         int64_t step_stride, int64_t steps, const __m256 *kept, float *out,
                         int64_t rows) {
    __m256 sums[TILE_ROWS][2];
    TM_UNROLL for (int64_t i = 0; i < 2 * rows; i++) {
        sums[i / 2][i % 2] =
            kept ? _mm256_mul_ps(kept[i % 2], _mm256_load_ps(out + 8 * i)) : _mm256_setzero_ps();
    }
#pragma GCC unroll 4
    for (int64_t step = 0; step < steps; step++, panel += TM_PANEL, scalars += step_stride) {
        const __m256 left = _mm256_load_ps(panel), right = _mm256_load_ps(panel + 8);
        TM_UNROLL for (int64_t row = 0; row < rows; row++) {
            const __m256 scalar = _mm256_set1_ps(scalars[row * row_stride]);
            sums[row][0] = tm_accumulate(sums[row][0], left, scalar);
            sums[row][1] = tm_accumulate(sums[row][1], right, scalar);
        }
    }
    TM_UNROLL for (int64_t i = 0; i < 2 * rows; i++) {
        _mm256_store_ps(out + 8 * i, sums[i / 2][i % 2]);
    }
}

// Two rows of sums are too few to hide the multiplies' latency, so 8 go as 4 and 4.
TM_INLINE int64_t tile_height(int64_t left) { return left == 8 ? 4 : tm_min(left, TILE_ROWS); }

static void score_wide(const float *queries, const float *keys, int64_t length, int64_t count,
                       float *scores) {
    for (int64_t key = 0, rows; key < count; key += rows) {
        rows = tile_height(count - key);
        TM_WITH_ROWS(rows, TILE_ROWS, wide_tile, queries, keys + key * length, length, 1, length,
                     NULL, scores + key * TM_PANEL);
    }
}

// Turns scores into exp(score - highest), and returns their sum. They lie `stride` floats apart.
TM_INLINE __m256 weigh(float *scores, int64_t count, int64_t stride, __m256 highest) {
    __m256 sum = _mm256_setzero_ps();
    for (; count > 0; count--, scores += stride) {
        const __m256 weight = exponential(_mm256_sub_ps(_mm256_load_ps(scores), highest));
        _mm256_store_ps(scores, weight);
        sum = _mm256_add_ps(sum, weight);
    }
    return sum;
}

static void absorb_wide(float *scores, const float *values, int64_t length, int64_t count,
                        tm_softmax *softmax) {
    __m256 highest[2][2], kept[2];
    TM_UNROLL for (int i = 0; i < 4; i++) {
        highest[i / 2][i % 2] = _mm256_load_ps(softmax->highest + i % 2 * 8);
    }
    for (int64_t key = 0; key < count; key += 2) {
        const float *pair[2] = {scores + key * TM_PANEL,
                                scores + tm_min(key + 1, count - 1) * TM_PANEL};
        TM_UNROLL for (int i = 0; i < 4; i++) {
            highest[i / 2][i % 2] =
                _mm256_max_ps(_mm256_load_ps(pair[i / 2] + i % 2 * 8), highest[i / 2][i % 2]);
        }
    }
    for (int side = 0; side < 2; side++) {
        const __m256 now = _mm256_max_ps(highest[0][side], highest[1][side]);
        kept[side] = exponential(_mm256_sub_ps(_mm256_load_ps(softmax->highest + 8 * side), now));
        _mm256_store_ps(softmax->highest + 8 * side, now);
        _mm256_store_ps(softmax->sum + 8 * side,
                        _mm256_fmadd_ps(_mm256_load_ps(softmax->sum + 8 * side), kept[side],
                                        weigh(scores + 8 * side, count, TM_PANEL, now)));
    }
    for (int64_t i = 0, rows; i < length; i += rows) {
        rows = tile_height(length - i);
        TM_WITH_ROWS(rows, TILE_ROWS, wide_tile, scores, values + i, 1, length, count, kept,
                     softmax->outputs + i * TM_PANEL);
    }
}

static void score_narrow(const float *query, const float *keys, int64_t length, int64_t count,
                         float *scores) {
    for (int64_t key = 0; key < count; key += 8) {
        __m256 sums[8] = {0};
        for (int64_t i = 0; i < length; i += 8) {
            const __m256 part = _mm256_load_ps(query + i);
            TM_UNROLL for (int j = 0; j < 8; j++) {
                sums[j] =
                    _mm256_fmadd_ps(part, _mm256_load_ps(keys + (key + j) * length + i), sums[j]);
            }
        }
        const __m256 front =
            _mm256_hadd_ps(_mm256_hadd_ps(sums[0], sums[1]), _mm256_hadd_ps(sums[2], sums[3]));
        const __m256 back =
            _mm256_hadd_ps(_mm256_hadd_ps(sums[4], sums[5]), _mm256_hadd_ps(sums[6], sums[7]));
        _mm256_store_ps(scores + key, _mm256_add_ps(_mm256_blend_ps(front, back, 0xf0),
                                                    _mm256_permute2f128_ps(front, back, 0x21)));
    }
}

TM_INLINE void narrow_tile(const float *weights, const float *values, int64_t length, int64_t count,
                           __m256 kept, float *out, int vectors) {
    __m256 sums[8];
    TM_UNROLL for (int j = 0; j < vectors; j++) {
        sums[j] = _mm256_mul_ps(kept, _mm256_load_ps(out + 8 * j));
    }
    for (int64_t key = 0; key < count; key++, values += length) {
        const __m256 weight = _mm256_set1_ps(weights[key]);
        TM_UNROLL for (int j = 0; j < vectors; j++) {
            sums[j] = _mm256_fmadd_ps(weight, _mm256_load_ps(values + 8 * j), sums[j]);
        }
    }
    TM_UNROLL for (int j = 0; j < vectors; j++) _mm256_store_ps(out + 8 * j, sums[j]);
}

static void absorb_narrow(float *scores, const float *values, int64_t length, int64_t count,
                          tm_softmax *softmax) {
    const int64_t vectors = tm_ceil_div(count, 8);
    for (int64_t key = count; key < 8 * vectors; key++) scores[key] = -INFINITY;
    const __m256 before = _mm256_set1_ps(softmax->highest[0]);
    __m256 now = before;
    for (int64_t i = 0; i < vectors; i++) now = _mm256_max_ps(_mm256_load_ps(scores + 8 * i), now);
    now = _mm256_max_ps(now, _mm256_permute2f128_ps(now, now, 1));
    now = _mm256_max_ps(now, _mm256_permute_ps(now, _MM_SHUFFLE(1, 0, 3, 2)));
    now = _mm256_max_ps(now, _mm256_permute_ps(now, _MM_SHUFFLE(2, 3, 0, 1)));
    const __m256 kept = exponential(_mm256_sub_ps(before, now));
    softmax->highest[0] = _mm256_cvtss_f32(now);
    softmax->sum[0] =
        softmax->sum[0] * _mm256_cvtss_f32(kept) + tm_sum_lanes(weigh(scores, vectors, 8, now));
    int64_t i = 0;
    for (; i + 64 <= length; i += 64)
        narrow_tile(scores, values + i, length, count, kept, softmax->outputs + i, 8);
    for (; i + 16 <= length; i += 16)
        narrow_tile(scores, values + i, length, count, kept, softmax->outputs + i, 2);
    if (i < length) narrow_tile(scores, values + i, length, count, kept, softmax->outputs + i, 1);
}

const tm_attention_kernel tm_avx2_attention = {.loads = loads,
                                               .load = load,
                                               .read_mask = read_mask,
                                               .cap = cap_scores,
                                               .wide = {score_wide, absorb_wide},
                                               .narrow = {score_narrow, absorb_narrow}};
