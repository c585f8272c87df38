// Panels of one, two and four query rows, whose lanes run along the head. They are for generation,
// which waits for memory, so they read the cache in place and prefetch as they go.
#pragma once

#include <math.h>

#include "kernels/attention/softmax.h"
#include "kernels/matmul/floats/floats.h"

enum { MOST_ROWS = 4, MOST_SUMS = TM_REGISTERS / 2, MOST_VECTORS = 4 };

// Past the last of `count` indexed rows, that one repeats.
TM_INLINE const uint8_t *row_of(const tm_cache_rows *rows, int64_t row, int64_t count,
                                bool is_indexed) {
    return rows->first + (is_indexed ? rows->index[tm_min(row, count - 1)] : row) * rows->stride;
}

TM_INLINE void prefetch_indexed(const tm_cache_rows *rows, int64_t row, int64_t count,
                                int64_t length) {
    tm_prefetch_bytes(row_of(rows, row + TM_ROWS_AHEAD, count, true),
                      length * tm_float_bytes(TUNEMUL_F16));
}

// Spreads its requests evenly over a kernel's turns, in the order in which the rows lie in memory.
typedef struct prefetcher {
    const uint8_t *row, *at;
    int64_t stride, bytes;
    int64_t credit, pace; // in 1024ths of a line
} prefetcher;

TM_INLINE prefetcher start_prefetch(tm_upcoming_rows rows, int64_t turns) {
    const int64_t lines = rows.count * tm_ceil_div(rows.bytes, TM_CACHE_LINE);
    return (prefetcher){rows.first, rows.first, rows.stride,
                        rows.bytes, 0,          tm_ceil_div(1024 * lines, turns)};
}

TM_INLINE void prefetch_for_turn(prefetcher *ahead) {
    for (ahead->credit += ahead->pace; ahead->credit >= 1024; ahead->credit -= 1024) {
        __builtin_prefetch(ahead->at, 0, 2);
        ahead->at += TM_CACHE_LINE;
        if (ahead->at >= ahead->row + ahead->bytes) ahead->at = ahead->row += ahead->stride;
    }
}

// Sets scores[key][row] for as many keys as there are registers for.
TM_INLINE void score_tile(const float *queries, const uint8_t *const *keys, int64_t length,
                          float *scores, tunemul_type type, int rows, int count) {
    tm_floats sums[MOST_SUMS];
    TM_UNROLL for (int i = 0; i < count * rows; i++) sums[i] = tm_set_float(0);
    for (int64_t at = 0; at < length; at += TM_LANES) {
        tm_floats parts[MOST_ROWS];
        TM_UNROLL for (int row = 0; row < rows; row++) {
            parts[row] = tm_load_floats(queries + row * length + at);
        }
        TM_UNROLL for (int j = 0; j < count; j++) {
            const tm_floats own = tm_load_weights(keys[j] + at * tm_float_bytes(type), type);
            TM_UNROLL for (int row = 0; row < rows; row++) {
                sums[j * rows + row] = tm_accumulate(sums[j * rows + row], own, parts[row]);
            }
        }
    }
    TM_UNROLL for (int i = 0; i < count * rows; i += 8) {
        float eights[TM_LANES];
        tm_store_floats(eights, tm_sum_eights(sums + i, 1));
        if (TM_EIGHTS > 1)
            tm_store_floats(eights, tm_addf(tm_load_eight_floats(eights),
                                            tm_load_eight_floats(eights + TM_LANES - 8)));
        memcpy(scores + i, eights, 8 * sizeof(float));
    }
}

TM_INLINE void score(const float *queries, const tm_cache_rows *keys, int64_t length, int64_t count,
                     float *scores, tunemul_type type, bool is_indexed, int rows) {
    const tm_cache_rows own = *keys;
    const int together = MOST_SUMS / rows < 8 ? MOST_SUMS / rows : 8;
    prefetcher ahead = start_prefetch(own.upcoming, tm_ceil_div(count, together));
    for (int64_t key = 0; key < count; key += together) {
        prefetch_for_turn(&ahead);
        const uint8_t *each[8];
        TM_UNROLL for (int j = 0; j < together; j++) {
            each[j] = row_of(&own, key + j, count, is_indexed);
            if (is_indexed) prefetch_indexed(&own, key + j, count, length);
        }
        score_tile(queries, each, length, scores + key * rows, type, rows, together);
    }
}

// Turns the scores into weights, and sets the share of each row's earlier outputs that is kept.
TM_INLINE void weigh(float *scores, int64_t count, tm_softmax *softmax, float kept[TM_LANES],
                     int rows) {
    const int64_t vectors = tm_ceil_div(count * rows, TM_LANES);
    for (int64_t i = count * rows; i < vectors * TM_LANES; i++) scores[i] = -INFINITY;
    tm_floats largest = tm_set_float(-INFINITY);
    for (int64_t i = 0; i < vectors; i++)
        largest = tm_maxf(tm_load_floats(scores + TM_LANES * i), largest);
    float lanes[TM_LANES], highest[MOST_ROWS];
    tm_store_floats(lanes, largest);
    TM_UNROLL for (int row = 0; row < rows; row++) highest[row] = softmax->highest[row];
    TM_UNROLL for (int i = 0; i < TM_LANES; i++) {
        highest[i % rows] = lanes[i] > highest[i % rows] ? lanes[i] : highest[i % rows];
    }
    TM_UNROLL for (int i = 0; i < TM_LANES; i++) lanes[i] = highest[i % rows];
    const tm_floats now = tm_load_floats(lanes);
    tm_store_floats(kept, tm_exponential(tm_subf(tm_load_floats(softmax->highest), now)));
    tm_store_floats(softmax->highest, now);
    tm_store_floats(lanes, tm_weigh_scores(scores, vectors, TM_LANES, now));
    TM_UNROLL for (int row = 0; row < rows; row++) {
        float sum = softmax->sum[row] * kept[row];
        TM_UNROLL for (int i = row; i < TM_LANES; i += rows) sum += lanes[i];
        softmax->sum[row] = sum;
    }
}

// Some `vectors` of each row's outputs, from value `at` on.
TM_INLINE void absorb_tile(const float *weights, const tm_cache_rows *values, int64_t at,
                           int64_t length, int64_t count, const float *kept, float *out,
                           prefetcher *ahead, tunemul_type type, bool is_indexed, int rows,
                           int vectors) {
    const int64_t bytes = TM_LANES * tm_float_bytes(type);
    tm_floats sums[MOST_ROWS][MOST_VECTORS];
    TM_UNROLL for (int i = 0; i < rows * vectors; i++) {
        const int row = i / vectors, v = i % vectors;
        sums[row][v] = tm_mulf(tm_set_float(kept[row]),
                               tm_load_floats(out + row * length + at + TM_LANES * v));
    }
    for (int64_t key = 0; key < count; key++, weights += rows) {
        const uint8_t *value = row_of(values, key, count, is_indexed) + at * tm_float_bytes(type);
        if (!is_indexed) prefetch_for_turn(ahead);
        else if (at == 0) prefetch_indexed(values, key, count, length);
        tm_floats parts[MOST_VECTORS];
        TM_UNROLL for (int v = 0; v < vectors; v++) {
            parts[v] = tm_load_weights(value + v * bytes, type);
        }
        TM_UNROLL for (int row = 0; row < rows; row++) {
            const tm_floats weight = tm_set_float(weights[row]);
            TM_UNROLL for (int v = 0; v < vectors; v++) {
                sums[row][v] = tm_accumulate(sums[row][v], parts[v], weight);
            }
        }
    }
    TM_UNROLL for (int i = 0; i < rows * vectors; i++) {
        const int row = i / vectors, v = i % vectors;
        tm_store_floats(out + row * length + at + TM_LANES * v, sums[row][v]);
    }
}

TM_INLINE void absorb(float *scores, const tm_cache_rows *values, int64_t length, int64_t count,
                      int64_t sweep, tm_softmax *softmax, tunemul_type type, bool is_indexed,
                      int rows) {
    tm_cache_rows own = *values;
    const int vectors = MOST_SUMS / rows < MOST_VECTORS ? MOST_SUMS / rows : MOST_VECTORS;
    float kept[TM_LANES];
    weigh(scores, count, softmax, kept, rows);
    prefetcher ahead =
        start_prefetch(own.upcoming, count * tm_ceil_div(length, vectors * TM_LANES));
    for (; count > 0; count -= sweep, scores += sweep * rows) {
        const int64_t keys = tm_min(sweep, count);
        int64_t at = 0;
        for (; at + vectors * TM_LANES <= length; at += vectors * TM_LANES)
            absorb_tile(scores, &own, at, length, keys, kept, softmax->outputs, &ahead, type,
                        is_indexed, rows, vectors);
        for (; at < length; at += TM_LANES)
            absorb_tile(scores, &own, at, length, keys, kept, softmax->outputs, &ahead, type,
                        is_indexed, rows, 1);
        tm_store_floats(kept, tm_set_float(1));
        if (is_indexed) own.index += keys;
        else own.first += keys * own.stride;
    }
}

TM_INLINE void pack(const float *const *from, int64_t length, float scale, float *queries,
                    int rows) {
    for (int row = 0; row < rows; row++)
        for (int64_t at = 0; at < length; at += TM_LANES)
            tm_store_floats(queries + row * length + at,
                            tm_mulf(tm_load_floats(from[row] + at), tm_set_float(scale)));
}

static void join(tm_softmax *first, int64_t parts, int64_t part_bytes, int64_t length,
                 float *const *rows, int64_t count) {
    for (int64_t row = 0; row < count; row++) {
        for (int64_t part = 0; part < parts; part++) {
            const tm_softmax *own = tm_softmax_at(first, part * part_bytes);
            for (int64_t at = 0; at < length; at += TM_LANES)
                tm_store_floats(rows[row] + at,
                                tm_fma(tm_load_floats(own->outputs + row * length + at),
                                       tm_set_float(own->highest[row]),
                                       part ? tm_load_floats(rows[row] + at) : tm_set_float(0)));
        }
    }
}

#define FOR_LAYOUT(cache, rows, function, ...)                                                     \
    if ((cache)->index) function(__VA_ARGS__, TUNEMUL_F16, true, rows);                            \
    else if ((cache)->type == TUNEMUL_F16) function(__VA_ARGS__, TUNEMUL_F16, false, rows);        \
    else function(__VA_ARGS__, TUNEMUL_F32, false, rows)

#define FUNCTIONS(rows)                                                                            \
    static void pack_##rows(const float *const *from, int64_t length, float scale,                 \
                            float *queries) {                                                      \
        pack(from, length, scale, queries, rows);                                                  \
    }                                                                                              \
    static void score_##rows(const float *queries, const tm_cache_rows *keys, int64_t length,      \
                             int64_t count, float *scores) {                                       \
        FOR_LAYOUT(keys, rows, score, queries, keys, length, count, scores);                       \
    }                                                                                              \
    static void absorb_##rows(float *scores, const tm_cache_rows *values, int64_t length,          \
                              int64_t count, int64_t sweep, tm_softmax *softmax) {                 \
        FOR_LAYOUT(values, rows, absorb, scores, values, length, count, sweep, softmax);           \
    }
FUNCTIONS(1)
FUNCTIONS(2)
FUNCTIONS(4)

#define PANEL(rows)                                                                                \
    { rows, true, pack_##rows, join, score_##rows, absorb_##rows }
#define TM_NARROW_PANELS                                                                           \
    { PANEL(1), PANEL(2), PANEL(4) }
