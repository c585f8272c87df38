// Reading the cache and the mask, and panels of one query row, whose lanes run along the head.
#define TM_EIGHT_LANES
#include <math.h>

#include "attention/vector/softmax.h"
#include "backends/cpu/vector/floats/floats.h"
#include "types/q8_0.h"

enum { ROWS_AHEAD = 16 };

static bool loads(tunemul_type type) {
    return type == TUNEMUL_F16 || type == TUNEMUL_F32 || type == TUNEMUL_Q8_0;
}

TM_INLINE void load_q8_0(const tm_q8_0 *blocks, int64_t length, float *values) {
    for (; length > 0; length -= 32, blocks++, values += 32) {
        const uint8_t *block = (const uint8_t *)blocks;
        const tm_floats scale = tm_spread_floats(tm_unit_f16_pairs(&block, 0), 0);
        TM_UNROLL for (int i = 0; i < 32; i += 8) {
            tm_store_floats(values + i,
                            tm_mulf(tm_to_floats(tm_load_signed_bytes(blocks->codes + i)), scale));
        }
    }
}

TM_INLINE void load_floats(const uint8_t *row, tunemul_type type, int64_t length, float *values) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < length; i += 8)
        tm_store_floats(values + i, tm_load_weights(row + i * tm_float_bytes(type), type));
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
    uint64_t fours[4], differences = 0;
    memcpy(fours, mask, sizeof fours);
    TM_UNROLL for (int i = 0; i < 4; i++) differences |= fours[i] ^ (bits * 0x0001000100010001U);
    return differences == 0;
}

static tm_visible read_mask(const tm_half *mask, int64_t count) {
    int64_t zeros = 0, end = count;
    while (zeros + 16 <= end && sixteen_are(mask + zeros, 0)) zeros += 16;
    while (zeros < end && tm_load_u16(mask + zeros) == 0) zeros++;
    while (end - 16 >= zeros && sixteen_are(mask + end - 16, TM_HALF_MINUS_INFINITY)) end -= 16;
    while (end > zeros && tm_load_u16(mask + end - 1) == TM_HALF_MINUS_INFINITY) end--;
    return (tm_visible){zeros, end};
}

// tanh |x| = (1 - e) / (1 + e), where e = exp(-2 |x|).
static void cap_scores(float *scores, int64_t count, float cap) {
    const tm_ints sign = tm_set32(INT32_MIN);
    const tm_floats one = tm_set_float(1);
    for (int64_t i = 0; i < count; i += 8) {
        const tm_ints x = tm_load(scores + i);
        const tm_floats e =
            tm_exponential(tm_mulf(tm_as_floats(tm_or(x, sign)), tm_set_float(2 / fabsf(cap))));
        const tm_floats capped =
            tm_mulf(tm_divf(tm_subf(one, e), tm_addf(one, e)), tm_set_float(fabsf(cap)));
        tm_store(scores + i, tm_xor(tm_as_ints(capped), tm_and(x, sign)));
    }
}

static void score_narrow(const float *query, const float *keys, int64_t length, int64_t count,
                         float *scores) {
    for (int64_t key = 0; key < count; key += 8) {
        tm_floats sums[8] = {0};
        for (int64_t i = 0; i < length; i += 8) {
            const tm_floats part = tm_load_floats(query + i);
            TM_UNROLL for (int j = 0; j < 8; j++) {
                sums[j] = tm_fma(part, tm_load_floats(keys + (key + j) * length + i), sums[j]);
            }
        }
        tm_store_floats(scores + key, tm_sum_eights(sums, 1));
    }
}

TM_INLINE void narrow_tile(const float *weights, const float *values, int64_t length, int64_t count,
                           tm_floats kept, float *out, int vectors) {
    tm_floats sums[8];
    TM_UNROLL for (int j = 0; j < vectors; j++) {
        sums[j] = tm_mulf(kept, tm_load_floats(out + 8 * j));
    }
    for (int64_t key = 0; key < count; key++, values += length) {
        const tm_floats weight = tm_set_float(weights[key]);
        TM_UNROLL for (int j = 0; j < vectors; j++) {
            sums[j] = tm_fma(weight, tm_load_floats(values + 8 * j), sums[j]);
        }
    }
    TM_UNROLL for (int j = 0; j < vectors; j++) tm_store_floats(out + 8 * j, sums[j]);
}

static void absorb_narrow(float *scores, const float *values, int64_t length, int64_t count,
                          tm_softmax *softmax) {
    const int64_t vectors = tm_ceil_div(count, 8);
    for (int64_t key = count; key < 8 * vectors; key++) scores[key] = -INFINITY;
    const tm_floats before = tm_set_float(softmax->highest[0]);
    tm_floats now = before;
    for (int64_t i = 0; i < vectors; i++) now = tm_maxf(tm_load_floats(scores + 8 * i), now);
    float lanes[8], sum = 0;
    tm_store_floats(lanes, now);
    for (int lane = 0; lane < 8; lane++)
        softmax->highest[0] = lanes[lane] > softmax->highest[0] ? lanes[lane] : softmax->highest[0];
    now = tm_set_float(softmax->highest[0]);
    tm_store_floats(lanes, tm_weigh_scores(scores, vectors, 8, now));
    for (int lane = 0; lane < 8; lane++) sum += lanes[lane];
    const tm_floats kept = tm_exponential(tm_subf(before, now));
    tm_store_floats(lanes, kept);
    softmax->sum[0] = softmax->sum[0] * lanes[0] + sum;
    int64_t i = 0;
    for (; i + 64 <= length; i += 64)
        narrow_tile(scores, values + i, length, count, kept, softmax->outputs + i, 8);
    for (; i + 16 <= length; i += 16)
        narrow_tile(scores, values + i, length, count, kept, softmax->outputs + i, 2);
    if (i < length) narrow_tile(scores, values + i, length, count, kept, softmax->outputs + i, 1);
}

static const tm_panel_kernel narrow_panel = {1, score_narrow, absorb_narrow};

const tm_attention_kernel TM_OWN(attention) = {.loads = loads,
                                               .load = load,
                                               .read_mask = read_mask,
                                               .cap = cap_scores,
                                               .wide = &TM_OWN(wide_panel),
                                               .narrow = &narrow_panel};
