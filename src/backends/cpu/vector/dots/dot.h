// What the quantized dot kernels share. Eight lanes are the eight 32-value blocks of a unit, so a
// weight row is read front to back, its codes stay in registers for every activation row, and
// nothing is summed across lanes until the row ends. A wider vector holds the same unit of two
// rows.
#pragma once

#include "backends/cpu/vector/blocks.h"
#include "base/size.h"

enum {
    TM_DOT_ROWS = 16,
    TM_DOT_REGISTER_ROWS = 4, // up to here, the sums stay in registers
    TM_DOT_PREFETCH_BYTES = 6144,
    TM_DOT_CACHED_UNITS = 48,             // of activations, with room to spare in a 32 KiB cache
    TM_DOT_PASSES = TM_PANEL / TM_EIGHTS, // pass p reads row p and, if it is wide, row p + 8
};

// Each array is eight lanes.
typedef struct tm_lane_activations {
    _Alignas(64) int8_t codes[8][32]; // lane b of codes[s] holds values 4s to 4s + 3 of block b
    float scale[8];
    union {
        struct {
            float sum[8];              // of the block's rounded values
            int32_t centring[2][8];    // -32 times the sums of codes[0..3] and of codes[4..7]
            int32_t block_centring[8]; // -16 times the sums of all codes
            int16_t group_sums[8][2];  // of each 16 codes
        };
        struct { // as in tm_quad_block, whose order the codes then have too
            float offset[8];
            int16_t steps[4][8][2];
        };
    };
} tm_lane_activations;

// The second is in the order of q4_K and q5_K, which dots/groups_32.c explains.
extern const tm_format TM_OWN(lane_format), TM_OWN(run_lane_format);

typedef const uint8_t *const tm_units[TM_EIGHTS];

// `blocks` is how many of the eight exist. The other lanes meet zeros, and need only be finite.
typedef void tm_lane_unpack(tm_units units, int64_t blocks, tm_lane_weights *w);
typedef tm_floats tm_lane_multiply(const tm_lane_weights *w, const tm_lane_activations *x,
                                   tm_floats total);

// Of `count` vectors of codes, added to `start` unless that is NULL.
TM_INLINE tm_ints tm_lane_products(const tm_lane_weights *w, const tm_lane_activations *x,
                                   int first, int count, const tm_ints *start) {
    tm_ints sum = start ? tm_add_products(*start, w->codes[first], tm_load_eight(x->codes[first]))
                        : tm_products(w->codes[first], tm_load_eight(x->codes[first]));
    TM_UNROLL for (int s = first + 1; s < first + count; s++) {
        sum = tm_add_products(sum, w->codes[s], tm_load_eight(x->codes[s]));
        TM_PIN(sum);
    }
    return sum;
}

// Each unit's two halves, from `low` and `high` bytes into it.
TM_INLINE tm_ints tm_unit_halves(tm_units units, size_t low, size_t high) {
    const uint8_t *from[2 * TM_EIGHTS];
    TM_UNROLL for (int h = 0; h < 2 * TM_EIGHTS; h++) from[h] = units[h / 2] + (h % 2 ? high : low);
    return tm_load_halves(from);
}

// The blocks of a type with 32 values in each; missing ones repeat their row's last.
TM_INLINE void tm_find_blocks(tm_units units, int64_t blocks, int64_t block_bytes,
                              const uint8_t *addresses[TM_LANES]) {
    TM_UNROLL for (int b = 0; b < TM_LANES; b++) {
        addresses[b] = units[b / 8] + tm_min(b % 8, blocks - 1) * block_bytes;
    }
}

// Defines unpack_TYPE from tm_read_TYPE. With `only_f16` a block's header is one, and whole units
// have a cheaper way to those than the reader's.
#define TM_UNPACK_BLOCKS(type, only_f16)                                                           \
    TM_INLINE void unpack_##type(tm_units units, int64_t blocks, tm_lane_weights *w) {             \
        const uint8_t *addresses[TM_LANES];                                                        \
        tm_find_blocks(units, blocks, sizeof(tm_##type), addresses);                               \
        tm_read_##type(addresses, 0, w);                                                           \
        if ((only_f16) && blocks == 8) w->scale = tm_leading_f16(addresses);                       \
    }

typedef struct tm_lane_kernel {
    int64_t unit_bytes;
    tm_lane_unpack *unpack;
    tm_lane_multiply *multiply;
} tm_lane_kernel;

typedef tm_floats tm_lane_sums[TM_DOT_PASSES][TM_DOT_ROWS];

// Unpacks a unit of a pass, and asks for the one that lies `ahead` bytes further on.
TM_INLINE void tm_lane_read(tm_lane_kernel kernel, tm_units rows, int64_t at, int64_t ahead,
                            int64_t blocks, tm_lane_weights *w) {
    const uint8_t *units[TM_EIGHTS];
    TM_UNROLL for (int e = 0; e < TM_EIGHTS; e++) {
        units[e] = rows[e] + at;
        TM_UNROLL for (int64_t line = 0; line < kernel.unit_bytes; line += TM_CACHE_LINE) {
            __builtin_prefetch(units[e] + ahead + line, 0, 2);
        }
    }
    kernel.unpack(units, blocks, w);
}

TM_INLINE void tm_pass_rows(const tm_panel_rows *w, int pass, const uint8_t *rows[TM_EIGHTS]) {
    TM_UNROLL for (int e = 0; e < TM_EIGHTS; e++) rows[e] = w->rows[pass + 8 * e];
}

TM_INLINE void tm_lane_dot_few(tm_lane_kernel kernel, const tm_panel_rows *w, int64_t units,
                               const char *x, int64_t x_unit_stride, tm_lane_sums kept, int rows) {
    const int64_t ahead =
        TM_EIGHTS > 1 ? TM_PANEL * (w->rows[1] - w->rows[0]) : TM_DOT_PREFETCH_BYTES;
    for (int pass = 0; pass < TM_DOT_PASSES; pass++) {
        tm_floats sums[TM_DOT_REGISTER_ROWS];
        TM_UNROLL for (int row = 0; row < rows; row++) sums[row] = tm_set_float(0);
        const uint8_t *at[TM_EIGHTS];
        tm_pass_rows(w, pass, at);
        const char *x_unit = x;
        for (int64_t left = units; left > 0; left--, x_unit += x_unit_stride) {
            tm_lane_weights weights;
            tm_lane_read(kernel, at, 0, ahead, 8, &weights);
            TM_UNROLL for (int row = 0; row < rows; row++) {
                sums[row] =
                    kernel.multiply(&weights, (const tm_lane_activations *)x_unit + row, sums[row]);
            }
            TM_UNROLL for (int e = 0; e < TM_EIGHTS; e++) at[e] += kernel.unit_bytes;
        }
        TM_UNROLL for (int row = 0; row < rows; row++) kept[pass][row] = sums[row];
    }
}

// Adds units `first` to `end`, each of `blocks`, to the sums. Meanwhile the next panel comes in.
TM_INLINE void tm_lane_dot_stretch(tm_lane_kernel kernel, const tm_panel_rows *w, int64_t first,
                                   int64_t end, int64_t blocks, const char *x,
                                   int64_t x_unit_stride, tm_lane_sums sums, int rows) {
    const int64_t next_panel = TM_PANEL * (w->rows[1] - w->rows[0]);
    for (int pass = 0; pass < TM_DOT_PASSES; pass++) {
        const uint8_t *at[TM_EIGHTS];
        tm_pass_rows(w, pass, at);
        for (int64_t index = first; index < end; index++) {
            const tm_lane_activations *x_unit = (const void *)(x + index * x_unit_stride);
            tm_lane_weights weights;
            tm_lane_read(kernel, at, index * kernel.unit_bytes, next_panel, blocks, &weights);
            tm_floats *sum = sums[pass];
            for (; blocks == 8 && sum + 2 <= sums[pass] + rows; sum += 2, x_unit += 2) {
                sum[0] = kernel.multiply(&weights, x_unit, sum[0]);
                sum[1] = kernel.multiply(&weights, x_unit + 1, sum[1]);
            }
            TM_KEEP_LOOP for (; sum < sums[pass] + rows; sum++, x_unit++) {
                *sum = kernel.multiply(&weights, x_unit, *sum);
            }
        }
    }
}

TM_INLINE void tm_lane_dot(tm_lane_kernel kernel, bool has_short_units, const tm_panel_rows *w,
                           int64_t k, const char *x, int64_t x_unit_stride, int rows,
                           float *totals) {
    tm_lane_sums sums;
    const int64_t units = k / TM_UNIT;
    if (rows <= TM_DOT_REGISTER_ROWS) {
        TM_WITH_ROWS(rows, TM_DOT_REGISTER_ROWS, tm_lane_dot_few, kernel, w, units, x,
                     x_unit_stride, sums);
    } else {
        // More rows of X outgrow the first-level cache, so a stretch of them meets the whole panel
        // before the next is read.
        for (int pass = 0; pass < TM_DOT_PASSES; pass++)
            for (int row = 0; row < rows; row++) sums[pass][row] = tm_set_float(0);
        for (int64_t first = 0, end; first < units; first = end) {
            end = tm_min(first + TM_DOT_CACHED_UNITS / rows, units);
            tm_lane_dot_stretch(kernel, w, first, end, 8, x, x_unit_stride, sums, rows);
        }
    }
    if (has_short_units && k % TM_UNIT != 0)
        tm_lane_dot_stretch(kernel, w, units, units + 1, k / 32 & 7, x, x_unit_stride, sums, rows);
    for (int row = 0; row < rows; row++)
        for (int pass = 0; pass < TM_DOT_PASSES; pass += 8)
            tm_store_floats(totals + row * TM_PANEL + pass,
                            tm_sum_eights(&sums[0][0] + pass * TM_DOT_ROWS + row, TM_DOT_ROWS));
}

// Takes the including file's `unpack_TYPE`. `blocks` is how many of them make a unit.
#define TM_LANE_DOT_KERNEL(suffix, type_id, blocks, activations, usual_up_to, multiply)            \
    static void dot_##suffix(const tm_panel_rows *w, int64_t k, const void *x,                     \
                             int64_t x_unit_stride, int rows, float *totals) {                     \
        const tm_lane_kernel kernel = {(blocks) * sizeof(tm_##suffix), unpack_##suffix, multiply}; \
        tm_lane_dot(kernel, (blocks) > 1, w, k, x, x_unit_stride, rows, totals);                   \
    }                                                                                              \
    const tm_kernel TM_OWN(dot_##suffix) = {.name = "dot",                                         \
                                            .type = (type_id),                                     \
                                            .isa = TM_TARGET_ISA,                                  \
                                            .format = &TM_OWN(activations),                        \
                                            .rows = TM_DOT_ROWS,                                   \
                                            .columns = TM_PANEL,                                   \
                                            .small_batch = (usual_up_to),                          \
                                            .dot = dot_##suffix}
