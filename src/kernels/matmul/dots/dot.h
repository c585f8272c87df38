// What the quantized dot kernels share. Eight lanes are the eight 32-value blocks of a unit, so a
// weight row is read front to back, its codes stay in registers for every activation row, and
// nothing is summed across lanes until the row ends. A wider vector holds the same unit of two
// rows.
#pragma once

#include "base/size.h"
#include "kernels/matmul/blocks.h"

enum {
    TM_DOT_ROWS = 16,
    TM_DOT_TOGETHER = TM_REGISTERS / 16,  // passes that share the loads of X
    TM_DOT_PASSES = TM_PANEL / TM_EIGHTS, // pass p reads row p and, if it is wide, row p + 8
    TM_INDEXED_UNITS = 16,
};

// Each array is eight lanes.
typedef struct tm_lane_activations {
    _Alignas(64) int8_t codes[8][32]; // lane b of codes[s] holds values 4s to 4s + 3 of block b
    float scale[8];
    union {
        struct {
            float sum[8];                // of the block's quantized values
            int32_t centring[2][8];      // -32 times the sums of codes[0..3] and of codes[4..7]
            int32_t block_centring[8];   // -16 times the sums of all codes
            int16_t group_sums[8][2];    // of each 16 codes
            int32_t wide_centring[4][8]; // -64 times the sums of each two of codes
        };
        struct { // as in tm_quad_block, whose order the codes then have too
            float offset[8];
            int16_t steps[4][8][2];
        };
    };
} tm_lane_activations;

// The second is in the order of q4_K and q5_K, which dots/groups_32.c explains. The third leaves
// the values in their order, under one scale, and has only `sum` besides.
extern const tm_format TM_OWN(lane_format), TM_OWN(run_lane_format), TM_OWN(ordered_lane_format);

typedef const uint8_t *const tm_units[TM_EIGHTS];

// Four indices into a codebook for each lane: those of each half's first two lanes, then of its
// last two.
struct tm_indices {
    _Alignas(sizeof(tm_ints)) uint16_t words[2][2 * TM_EIGHTS][2][4];
};

// Indices that have to be pieced together are found well before they are used. A core is slow to
// load words from a vector that it has just stored.
typedef void tm_lane_index(tm_units units, tm_indices indices[2]);
typedef void tm_lane_unpack(tm_units units, tm_lane_weights *w);
typedef tm_floats tm_lane_multiply(const tm_lane_weights *w, const tm_lane_activations *x,
                                   tm_floats total);

// Of `count` vectors of codes, added to `start` unless that is NULL.
TM_INLINE tm_ints tm_lane_products(const tm_lane_weights *w, const tm_lane_activations *x,
                                   int first, int count, const tm_ints *start) {
    tm_ints sum = start ? tm_first_products(*start, w->codes[first], tm_load_eight(x->codes[first]))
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

TM_INLINE tm_blocks tm_find_blocks(tm_units units, size_t block_bytes,
                                   const uint8_t *blocks[TM_LANES]) {
    TM_UNROLL for (size_t b = 0; b < TM_LANES; b++) blocks[b] = units[b / 8] + b % 8 * block_bytes;
    return (tm_blocks){blocks, (int)block_bytes};
}

// Defines unpack_TYPE from tm_read_TYPE.
#define TM_UNPACK_BLOCKS(type)                                                                     \
    TM_INLINE void unpack_##type(tm_units units, tm_lane_weights *w) {                             \
        const uint8_t *blocks[TM_LANES];                                                           \
        tm_read_##type(tm_find_blocks(units, sizeof(tm_##type), blocks), 0, w);                    \
    }

typedef struct tm_lane_kernel {
    int64_t unit_bytes;
    tm_lane_index *index; // may be NULL
    tm_lane_unpack *unpack;
    tm_lane_multiply *multiply;
} tm_lane_kernel;

// Some consecutive whole units of a panel, whose products are added to `sums`.
typedef struct tm_stretch {
    const uint8_t *w[TM_PANEL];
    // Bytes from each of those to the weights that are asked into the first-level cache, and unless
    // they go there `directly`, into the second.
    int64_t near[TM_PANEL], far[TM_PANEL];
    int64_t units;
    const char *x;
    int64_t x_unit_stride;
    int rows;
    bool directly;
    tm_floats sums[TM_DOT_ROWS][TM_DOT_PASSES];
} tm_stretch;

// A dot kernel, given its way through a stretch.
void TM_OWN(dot_in_stretches)(void (*add)(tm_stretch *), const tm_panel_rows *w, int64_t k,
                              const void *x, int64_t x_unit_stride, int rows, float *totals);

// Where the rows of a pass have come to, with their lookahead.
typedef struct tm_pass {
    const uint8_t *at[TM_EIGHTS];
    int64_t near[TM_EIGHTS], far[TM_EIGHTS];
    tm_floats held; // the sums of a single row of X
} tm_pass;

// Unpacks the pass's units, and moves on. The one core that has AVX-512 without VNNI is short of
// instructions, so its hardware is left the odd line at a unit's end and the second of each pair.
TM_INLINE void tm_lane_read(tm_lane_kernel kernel, tm_pass *pass, bool directly,
                            tm_lane_weights *w) {
    const bool sparing = TM_EIGHTS > 1 && !TM_HAS_VNNI;
    const int64_t bytes = kernel.unit_bytes - (sparing ? 32 : 0);
    TM_UNROLL for (int e = 0; e < TM_EIGHTS; e++) {
        TM_UNROLL for (int64_t line = 0; line < bytes; line += TM_CACHE_LINE) {
            __builtin_prefetch(pass->at[e] + pass->near[e] + line);
        }
    }
    if (!tm_asks_directly(directly)) {
        TM_UNROLL for (int e = 0; e < TM_EIGHTS; e++) {
            TM_UNROLL for (int64_t line = 0; line < bytes; line += (sparing + 1) * TM_CACHE_LINE) {
                __builtin_prefetch(pass->at[e] + pass->far[e] + line, 0, 2);
            }
        }
    }
    kernel.unpack(pass->at, w);
    TM_UNROLL for (int e = 0; e < TM_EIGHTS; e++) pass->at[e] += kernel.unit_bytes;
}

enum { TM_DOT_APART = TM_DOT_PASSES / TM_DOT_TOGETHER };

TM_INLINE void tm_add_units(tm_lane_kernel kernel, const tm_stretch *stretch,
                            tm_pass passes[TM_DOT_TOGETHER], tm_floats *first_sums, const char *x,
                            int64_t units, bool single) {
    const int64_t x_unit_stride = stretch->x_unit_stride;
    const int rows = stretch->rows;
    const bool directly = stretch->directly;
    tm_indices found[TM_INDEXED_UNITS][TM_DOT_TOGETHER][2];
    for (int64_t unit = 0; kernel.index && unit < units; unit++) {
        TM_UNROLL for (int t = 0; t < TM_DOT_TOGETHER; t++) {
            const uint8_t *at[TM_EIGHTS];
            TM_UNROLL for (int e = 0; e < TM_EIGHTS; e++) at[e] =
                passes[t].at[e] + unit * kernel.unit_bytes;
            kernel.index(at, found[unit][t]);
        }
    }
    for (int64_t unit = 0; unit < units; unit++, x += x_unit_stride) {
        const tm_lane_activations *row = (const void *)x, *end = row + rows;
        tm_lane_weights weights[TM_DOT_TOGETHER];
        TM_UNROLL for (int t = 0; t < TM_DOT_TOGETHER; t++) {
            if (kernel.index) weights[t].indices = found[unit][t];
            tm_lane_read(kernel, &passes[t], directly, &weights[t]);
            if (single) passes[t].held = kernel.multiply(&weights[t], row, passes[t].held);
        }
        if (single) continue;
        tm_floats *sums = first_sums, totals[TM_DOT_TOGETHER];
        TM_KEEP_LOOP do {
            TM_UNROLL for (int t = 0; t < TM_DOT_TOGETHER; t++) {
                totals[t] = kernel.multiply(&weights[t], row, sums[t * TM_DOT_APART]);
            }
            TM_UNROLL for (int t = 0; t < TM_DOT_TOGETHER; t++) sums[t * TM_DOT_APART] = totals[t];
            sums += TM_DOT_PASSES;
        }
        while (++row < end)
            ;
    }
}

// A row's products are added in the same order whether it is `single` or one of several.
TM_INLINE void tm_add_stretch(tm_lane_kernel kernel, tm_stretch *stretch, bool single) {
    TM_KEEP_LOOP for (int first = 0; first < TM_DOT_APART; first++) {
        tm_pass passes[TM_DOT_TOGETHER];
        tm_floats *sums = &stretch->sums[0][first];
        TM_UNROLL for (int t = 0; t < TM_DOT_TOGETHER; t++) {
            TM_UNROLL for (int e = 0; e < TM_EIGHTS; e++) {
                const int column = first + t * TM_DOT_APART + 8 * e;
                passes[t].at[e] = stretch->w[column];
                passes[t].near[e] = stretch->near[column];
                passes[t].far[e] = stretch->far[column];
            }
            passes[t].held = sums[t * TM_DOT_APART];
        }
        int64_t done = 0;
        do {
            const int64_t left = stretch->units - done;
            tm_add_units(kernel, stretch, passes, sums, stretch->x + done * stretch->x_unit_stride,
                         kernel.index ? tm_min(left, TM_INDEXED_UNITS) : left, single);
            done += TM_INDEXED_UNITS;
        } while (kernel.index && done < stretch->units);
        TM_UNROLL for (int t = 0; t < TM_DOT_TOGETHER; t++) {
            if (single) sums[t * TM_DOT_APART] = passes[t].held;
        }
    }
}

// With VNNI, a dot kernel keeps ahead of its tile for about as many rows as it takes.
#define TM_DOT_USUAL_UP_TO(rows) (TM_HAS_VNNI ? TM_DOT_ROWS : (rows))

// `blocks` is how many of them make a unit, and the rest are as in tm_lane_kernel.
#define TM_DOT_KERNEL(suffix, type_id, blocks, activations, usual_up_to, ...)                      \
    static void add_##suffix(tm_stretch *stretch) {                                                \
        const tm_lane_kernel kernel = {(blocks) * sizeof(tm_##suffix), __VA_ARGS__};               \
        if (stretch->rows == 1) tm_add_stretch(kernel, stretch, true);                             \
        else tm_add_stretch(kernel, stretch, false);                                               \
    }                                                                                              \
    static void dot_##suffix(const tm_panel_rows *w, int64_t k, const void *x,                     \
                             int64_t x_unit_stride, int rows, float *totals) {                     \
        TM_OWN(dot_in_stretches)(add_##suffix, w, k, x, x_unit_stride, rows, totals);              \
    }                                                                                              \
    const tm_kernel TM_OWN(dot_##suffix) = {.name = "dot",                                         \
                                            .type = (type_id),                                     \
                                            .isa = TM_TARGET_ISA,                                  \
                                            .format = (activations),                               \
                                            .rows = TM_DOT_ROWS,                                   \
                                            .columns = TM_PANEL,                                   \
                                            .small_batch = TM_DOT_USUAL_UP_TO(usual_up_to),        \
                                            .dot = dot_##suffix}

// Takes the including file's `unpack_TYPE`.
#define TM_LANE_DOT_KERNEL(suffix, type_id, blocks, activations, usual_up_to, multiply)            \
    TM_DOT_KERNEL(suffix, type_id, blocks, &TM_OWN(activations), usual_up_to, NULL,                \
                  unpack_##suffix, multiply)
