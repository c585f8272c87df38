// What the quantized dot kernels share. Eight lanes are the eight 32-value blocks of a unit, so a
// weight row is read front to back, its codes stay in registers for every activation row, and
// nothing is summed across lanes until the row ends. A wider vector holds the same unit of two
// rows.
#pragma once

#include "backends/cpu/vector/blocks.h"
#include "base/size.h"

enum {
    TM_DOT_ROWS = 16,
    TM_DOT_TOGETHER = TM_REGISTERS / 16, // passes that share the loads of X
    TM_DOT_HELD_ROWS = TM_DOT_TOGETHER > 1 ? 1 : 4,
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
    tm_lane_unpack *unpack;
    tm_lane_multiply *multiply;
} tm_lane_kernel;

// Bytes from the weights at hand to those that are asked into the second-level cache, and the
// first.
typedef struct tm_lookahead {
    int64_t far, near;
} tm_lookahead;

// Some consecutive whole units of a panel, whose products are added to `sums`.
typedef struct tm_stretch {
    const uint8_t *w[TM_PANEL];
    tm_lookahead ahead; // from each of those
    int64_t units;
    const char *x;
    int64_t x_unit_stride;
    int rows;
    tm_floats sums[TM_DOT_ROWS][TM_DOT_PASSES];
} tm_stretch;

// A dot kernel, given its way through a stretch.
void TM_OWN(dot_in_stretches)(void (*add)(tm_stretch *), const tm_panel_rows *w, int64_t k,
                              const void *x, int64_t x_unit_stride, int rows, float *totals);

// Unpacks the units at `at`, and moves on. The one core that has AVX-512 without VNNI is short of
// instructions, so its hardware is left the odd line at a unit's end and the second of each pair.
TM_INLINE void tm_lane_read(tm_lane_kernel kernel, const uint8_t *at[TM_EIGHTS], tm_lookahead ahead,
                            tm_lane_weights *w) {
    const bool sparing = TM_TARGET_ISA == TM_ISA_AVX512;
    TM_UNROLL for (int e = 0; e < TM_EIGHTS; e++) {
        TM_UNROLL for (int64_t line = 0; line < kernel.unit_bytes - (sparing ? 32 : 0);
                       line += TM_CACHE_LINE) {
            if (!sparing || line % (2 * TM_CACHE_LINE) == 0)
                __builtin_prefetch(at[e] + ahead.far + line, 0, 2);
            __builtin_prefetch(at[e] + ahead.near + line);
        }
    }
    kernel.unpack(at, w);
    TM_UNROLL for (int e = 0; e < TM_EIGHTS; e++) at[e] += kernel.unit_bytes;
}

// The sums of `held` rows of X stay in registers. With 0, those of any number stay in the stretch.
TM_INLINE void tm_add_stretch(tm_lane_kernel kernel, tm_stretch *stretch, int held) {
    enum { APART = TM_DOT_PASSES / TM_DOT_TOGETHER };
    const tm_lookahead ahead = stretch->ahead;
    const int64_t x_unit_stride = stretch->x_unit_stride;
    const char *x_end = stretch->x + stretch->units * x_unit_stride;
    const int rows = stretch->rows;
    TM_KEEP_LOOP for (int pass = 0; pass < APART; pass++) {
        const uint8_t *at[TM_DOT_TOGETHER][TM_EIGHTS];
        tm_floats totals[TM_DOT_TOGETHER][TM_DOT_HELD_ROWS];
        TM_UNROLL for (int t = 0; t < TM_DOT_TOGETHER; t++) {
            TM_UNROLL for (int e = 0; e < TM_EIGHTS; e++) {
                at[t][e] = stretch->w[pass + t * APART + 8 * e];
            }
            TM_UNROLL for (int r = 0; r < held; r++) totals[t][r] =
                stretch->sums[r][pass + t * APART];
        }
        for (const char *x = stretch->x; x != x_end; x += x_unit_stride) {
            const tm_lane_activations *row = (const void *)x, *end = row + (held ? 0 : rows);
            tm_lane_weights weights[TM_DOT_TOGETHER];
            TM_UNROLL for (int t = 0; t < TM_DOT_TOGETHER; t++) {
                tm_lane_read(kernel, at[t], ahead, &weights[t]);
                TM_UNROLL for (int r = 0; r < held; r++) {
                    totals[t][r] = kernel.multiply(&weights[t], row + r, totals[t][r]);
                }
            }
            tm_floats *sums = &stretch->sums[0][pass];
            TM_KEEP_LOOP for (; row < end; row++, sums += TM_DOT_PASSES) {
                TM_UNROLL for (int t = 0; t < TM_DOT_TOGETHER; t++) {
                    totals[t][0] = kernel.multiply(&weights[t], row, sums[t * APART]);
                }
                TM_UNROLL for (int t = 0; t < TM_DOT_TOGETHER; t++) sums[t * APART] = totals[t][0];
            }
        }
        TM_UNROLL for (int t = 0; t < TM_DOT_TOGETHER; t++) {
            TM_UNROLL for (int r = 0; r < held; r++) stretch->sums[r][pass + t * APART] =
                totals[t][r];
        }
    }
}

// With VNNI, a dot kernel keeps ahead of its tile for about as many rows as it takes.
#define TM_DOT_USUAL_UP_TO(rows) (TM_HAS_VNNI ? TM_DOT_ROWS : (rows))

// Takes the including file's `unpack_TYPE`. `blocks` is how many of them make a unit.
#define TM_LANE_DOT_KERNEL(suffix, type_id, blocks, activations, usual_up_to, multiply)            \
    static void add_##suffix(tm_stretch *stretch) {                                                \
        const tm_lane_kernel kernel = {(blocks) * sizeof(tm_##suffix), unpack_##suffix, multiply}; \
        if (stretch->rows > TM_DOT_HELD_ROWS) tm_add_stretch(kernel, stretch, 0);                  \
        else TM_WITH_ROWS(stretch->rows, TM_DOT_HELD_ROWS, tm_add_stretch, kernel, stretch);       \
    }                                                                                              \
    static void dot_##suffix(const tm_panel_rows *w, int64_t k, const void *x,                     \
                             int64_t x_unit_stride, int rows, float *totals) {                     \
        TM_OWN(dot_in_stretches)(add_##suffix, w, k, x, x_unit_stride, rows, totals);              \
    }                                                                                              \
    const tm_kernel TM_OWN(dot_##suffix) = {.name = "dot",                                         \
                                            .type = (type_id),                                     \
                                            .isa = TM_TARGET_ISA,                                  \
                                            .format = &TM_OWN(activations),                        \
                                            .rows = TM_DOT_ROWS,                                   \
                                            .columns = TM_PANEL,                                   \
                                            .small_batch = TM_DOT_USUAL_UP_TO(usual_up_to),        \
                                            .dot = dot_##suffix}
