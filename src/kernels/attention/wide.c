// A lane is a query row, so keys and values are broadcast as the cache holds them and a softmax
// never crosses lanes.
#include "kernels/attention/softmax.h"

enum { TILE_ROWS = 6, LANES = 2 * TM_LANES };

// out[row] = kept * out[row] + the sum over steps of panel[step] * scalars[row][step].
TM_INLINE void tile(const float *panel, const float *scalars, int64_t row_stride,
                    int64_t step_stride, int64_t steps, const tm_floats *kept, float *out,
                    int64_t rows) {
    tm_floats sums[TILE_ROWS][2];
    TM_UNROLL for (int64_t i = 0; i < 2 * rows; i++) {
        sums[i / 2][i % 2] =
            kept ? tm_mulf(kept[i % 2], tm_load_floats(out + TM_LANES * i)) : tm_set_float(0);
    }
#pragma GCC unroll 4
    for (int64_t step = 0; step < steps; step++, panel += LANES, scalars += step_stride) {
        const tm_floats left = tm_load_floats(panel), right = tm_load_floats(panel + TM_LANES);
        TM_UNROLL for (int64_t row = 0; row < rows; row++) {
            const tm_floats scalar = tm_set_float(scalars[row * row_stride]);
            sums[row][0] = tm_accumulate(sums[row][0], left, scalar);
            sums[row][1] = tm_accumulate(sums[row][1], right, scalar);
        }
    }
    TM_UNROLL for (int64_t i = 0; i < 2 * rows; i++) {
        tm_store_floats(out + TM_LANES * i, sums[i / 2][i % 2]);
    }
}

// Two rows of sums are too few to hide the multiplies' latency, so 8 go as 4 and 4.
TM_INLINE int64_t tile_height(int64_t left) { return left == 8 ? 4 : tm_min(left, TILE_ROWS); }

static void score(const float *queries, const tm_cache_rows *decoded, int64_t length, int64_t count,
                  float *scores) {
    const float *keys = (const float *)decoded->first;
    const int64_t stride = decoded->stride / (int64_t)sizeof(float);
    for (int64_t key = 0, rows; key < count; key += rows) {
        rows = tile_height(count - key);
        TM_WITH_ROWS(rows, TILE_ROWS, tile, queries, keys + key * stride, stride, 1, length, NULL,
                     scores + key * LANES);
    }
}

static void absorb(float *scores, const tm_cache_rows *decoded, int64_t length, int64_t count,
                   int64_t sweep, tm_softmax *softmax) {
    const float *values = (const float *)decoded->first;
    const int64_t stride = decoded->stride / (int64_t)sizeof(float);
    tm_floats highest[2][2], kept[2];
    TM_UNROLL for (int i = 0; i < 4; i++) {
        highest[i / 2][i % 2] = tm_load_floats(softmax->highest + i % 2 * TM_LANES);
    }
    for (int64_t key = 0; key < count; key += 2) {
        const float *pair[2] = {scores + key * LANES, scores + tm_min(key + 1, count - 1) * LANES};
        TM_UNROLL for (int i = 0; i < 4; i++) {
            highest[i / 2][i % 2] =
                tm_maxf(tm_load_floats(pair[i / 2] + i % 2 * TM_LANES), highest[i / 2][i % 2]);
        }
    }
    for (int side = 0; side < 2; side++) {
        const tm_floats now = tm_maxf(highest[0][side], highest[1][side]);
        kept[side] =
            tm_exponential(tm_subf(tm_load_floats(softmax->highest + TM_LANES * side), now));
        tm_store_floats(softmax->highest + TM_LANES * side, now);
        tm_store_floats(softmax->sum + TM_LANES * side,
                        tm_fma(tm_load_floats(softmax->sum + TM_LANES * side), kept[side],
                               tm_weigh_scores(scores + TM_LANES * side, count, LANES, now)));
    }
    for (int64_t key = 0; key < count; key += sweep) {
        for (int64_t i = 0, rows; i < length; i += rows) {
            rows = tile_height(length - i);
            TM_WITH_ROWS(rows, TILE_ROWS, tile, scores + key * LANES, values + key * stride + i, 1,
                         stride, tm_min(sweep, count - key), kept, softmax->outputs + i * LANES);
        }
        kept[0] = kept[1] = tm_set_float(1);
    }
}

static void pack(const float *const *rows, int64_t length, float scale, float *queries) {
    for (int64_t at = 0; at < length; at += 4) {
        TM_UNROLL for (int side = 0; side < 2; side++) {
            tm_ints values[4];
            tm_load_transposed((const uint8_t *const *)rows + side * TM_LANES,
                               (size_t)at * sizeof(float), values);
            TM_UNROLL for (int i = 0; i < 4; i++) {
                tm_store_floats(queries + (at + i) * LANES + side * TM_LANES,
                                tm_mulf(tm_as_floats(values[i]), tm_set_float(scale)));
            }
        }
    }
}

static void join(tm_softmax *first, int64_t parts, int64_t part_bytes, int64_t length,
                 float *const *rows, int64_t count) {
    for (int64_t part = 0; part < parts; part++) {
        const tm_softmax *own = tm_softmax_at(first, part * part_bytes);
        for (int64_t at = 0; at < length * LANES; at += TM_LANES)
            tm_store_floats(first->outputs + at,
                            tm_fma(tm_load_floats(own->outputs + at),
                                   tm_load_floats(own->highest + at % LANES),
                                   part ? tm_load_floats(first->outputs + at) : tm_set_float(0)));
    }
    for (int64_t lane = 0; lane < count; lane += TM_LANES) {
        for (int64_t at = 0; at < length; at += 4) {
            tm_ints values[4];
            TM_UNROLL for (int i = 0; i < 4; i++) {
                values[i] = tm_load(first->outputs + (at + i) * LANES + lane);
            }
            tm_transpose_halves(values);
            float fours[4][TM_LANES];
            TM_UNROLL for (int i = 0; i < 4; i++) tm_store(fours[i], values[i]);
            TM_UNROLL for (int i = 0; i < TM_LANES; i++) {
                if (lane + i < count)
                    memcpy(rows[lane + i] + at, &fours[i % 4][i / 4 * 4], 4 * sizeof(float));
            }
        }
    }
}

void TM_OWN(add_positive_lanes)(const float *scores, const float *weights, int64_t count,
                                float *sums) {
    const tm_floats zero = tm_set_float(0);
    const tm_floats left = tm_load_floats(weights), right = tm_load_floats(weights + TM_LANES);
    for (int64_t first = 0; first < count; first += 8) {
        tm_floats weighed[8];
        TM_UNROLL for (int i = 0; i < 8; i++) {
            const float *own = scores + tm_min(first + i, count - 1) * LANES;
            weighed[i] = tm_fma(tm_maxf(tm_load_floats(own), zero), left,
                                tm_mulf(tm_maxf(tm_load_floats(own + TM_LANES), zero), right));
        }
        float eights[TM_LANES];
        tm_store_floats(eights, tm_sum_eights(weighed, 1));
        for (int64_t i = 0; i < tm_min(8, count - first); i++)
            sums[first + i] += TM_EIGHTS > 1 ? eights[i] + eights[TM_LANES - 8 + i] : eights[i];
    }
}

const tm_panel_kernel TM_OWN(wide_panel) = {LANES, false, pack, join, score, absorb};
