// Types whose codes use all eight bits, on activations in quads.
#include "kernels/matmul/blocks.h"
#include "kernels/matmul/sums16/quad.h"
#include "kernels/matmul/tile.h"

// Sixteen registers hold eight sums, four vectors of weights, two products and two more in flight.
enum { ROWS = TM_ROOMY ? 6 : 4 };

typedef struct panel {
    struct {
        tm_ints codes[4][2][2]; // in the order of tm_quad_block's
        tm_floats scale[2];
    } blocks[8];
} panel;

TM_INLINE void store_block(const tm_lane_weights *block, void *unpacked, int64_t b, size_t side) {
    panel *out = unpacked;
    TM_UNROLL for (int s = 0; s < 8; s++) {
        out->blocks[b].codes[s % 4][s / 4][side] = block->codes[s];
    }
    out->blocks[b].scale[side] = block->scale;
}

// For a tile with a heavy row, where each half of every row's quads is widened by itself.
TM_INLINE tm_ints half_steps(const int16_t steps[2], int half) {
    const tm_ints words = tm_broadcast_bytes(steps);
    return steps[0] < 0 ? tm_heavy_steps(words, half) : words;
}

TM_INLINE void add_weighed(const tm_ints sums[2], tm_ints factors, bool started, tm_ints dots[2]) {
    TM_UNROLL for (int side = 0; side < 2; side++) {
        const tm_ints wide = tm_weigh(sums[side], factors);
        dots[side] = started ? tm_add32(dots[side], wide) : wide;
        TM_PIN(dots[side]);
    }
}

TM_INLINE void block_dots(bool heavy, const tm_ints codes[4][2][2], const tm_quad_activations *x,
                          int64_t b, tm_ints dots[ROWS][2], tm_upcoming *upcoming, size_t rows) {
    TM_UNROLL for (int s = 0; s < 4; s++) {
        if (s % 2 == 0) tm_prefetch_upcoming(upcoming, TM_UNIT / 16);
        tm_ints w[2][2];
        TM_UNROLL for (int i = 0; i < 4; i++) {
            w[i / 2][i % 2] = codes[s][i / 2][i % 2];
            TM_PIN(w[i / 2][i % 2]);
        }
        TM_UNROLL for (size_t row = 0; row < rows; row++) {
            const tm_quad_block *block = &x[row].blocks[b];
            tm_ints sums[2];
            TM_UNROLL for (int half = 0; half < 2; half++) {
                tm_ints four = tm_broadcast_bytes(block->codes[s][half]);
                TM_PIN(four);
                tm_add_sides(w[half], four, half > 0 && !heavy, false, sums);
                if (heavy)
                    add_weighed(sums, half_steps(block->steps[s], half), s + half > 0, dots[row]);
            }
            if (!heavy) add_weighed(sums, tm_broadcast_bytes(block->steps[s]), s > 0, dots[row]);
        }
    }
}

TM_INLINE void tile_rows(bool heavy, const panel *w, const tm_quad_activations *x, int64_t count,
                         float *memory, tm_upcoming *upcoming, size_t rows) {
    tm_tile_totals totals;
    tm_open_totals(&totals, memory, rows);
    TM_KEEP_LOOP for (int64_t b = 0; b < count / 32; b++) {
        tm_ints dots[ROWS][2];
        block_dots(heavy, w->blocks[b].codes, x, b, dots, upcoming, rows);
        TM_UNROLL for (size_t row = 0; row < rows; row++) {
            const tm_floats scale = tm_set_float(x[row].blocks[b].scale);
            const tm_floats offset = tm_set_float(x[row].blocks[b].offset);
            TM_UNROLL for (size_t side = 0; side < 2; side++) {
                const tm_floats value = tm_fma(tm_to_floats(dots[row][side]), scale, offset);
                tm_put_total(
                    &totals, row, side,
                    tm_fma(value, w->blocks[b].scale[side], tm_get_total(&totals, row, side)));
            }
        }
        tm_keep_in_memory(memory);
    }
    tm_close_totals(&totals, rows);
}

TM_TILE_FUNCTION(tile_light, ROWS, tile_rows, false)
TM_TILE_FUNCTION(tile_heavy, ROWS, tile_rows, true)
TM_TILE_BY_WEIGHT(tile, tm_quad_activations, blocks[0].steps[0][0] < 0, tile_light, tile_heavy)
TM_UNPACK_PANEL(q8_0, store_block)
TM_UNPACK_PANEL(q8_0_v2, store_block)
TM_UNPACK_PANEL(iq4_nl, store_block)
TM_UNPACK_IQ4_XS_PANEL(store_block)

#define KERNEL(type, type_id) TM_TILE_KERNEL(type, type_id, TM_OWN(quad_format), ROWS, tile)

KERNEL(q8_0, TUNEMUL_Q8_0);
KERNEL(q8_0_v2, TUNEMUL_Q8_0_V2);
KERNEL(iq4_nl, TUNEMUL_IQ4_NL);
KERNEL(iq4_xs, TUNEMUL_IQ4_XS);
