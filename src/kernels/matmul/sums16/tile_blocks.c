// Types of 32-value blocks with codes of four or five bits.
#include "kernels/matmul/block_format.h"
#include "kernels/matmul/blocks.h"
#include "kernels/matmul/tile.h"

typedef struct panel {
    struct {
        tm_ints codes[8][2];
        tm_floats scale[2], minimum[2];
    } blocks[8];
} panel;

TM_INLINE void store_block(const tm_lane_weights *block, void *unpacked, int64_t b, size_t side) {
    panel *out = unpacked;
    TM_UNROLL for (int s = 0; s < 8; s++) out->blocks[b].codes[s][side] = block->codes[s];
    out->blocks[b].scale[side] = block->scale;
    out->blocks[b].minimum[side] = block->minimum;
}

// A 16-bit lane gathers 16 products: at most 16 * 15 * 127 = 30480. Those of five bits fit once
// centred: 16 * 16 * 127 = 32512. Four-bit codes are centred in floats, which costs nothing.
TM_INLINE void tile_rows(bool five_bits, bool has_minimum, const panel *w,
                         const tm_block_activations *x, int64_t count, float *memory,
                         tm_upcoming *upcoming, size_t rows) {
    tm_tile_totals totals;
    tm_open_totals(&totals, memory, rows);
    TM_KEEP_LOOP for (int64_t b = 0; b < count / 32; b++) {
        tm_ints sums[TM_TILE_ROWS][2];
        TM_UNROLL for (size_t row = 0; row < rows; row++) {
            sums[row][0] = sums[row][1] = tm_broadcast_bytes(&x[row].centring[b]);
        }
        tm_tile_products(w->blocks[b].codes, x->codes[b], sizeof *x, 8, five_bits, sums, upcoming,
                         rows);
        tm_floats widened[TM_TILE_ROWS][2];
        TM_UNROLL for (size_t i = 0; i < 2 * rows; i++) {
            widened[i / 2][i % 2] = tm_widen(sums[i / 2][i % 2]);
            TM_PIN(widened[i / 2][i % 2]);
        }
        tm_floats w_scales[2] = {w->blocks[b].scale[0], w->blocks[b].scale[1]};
        TM_PIN(w_scales[0]);
        TM_PIN(w_scales[1]);
        TM_UNROLL for (size_t row = 0; row < rows; row++) {
            const tm_floats scale = tm_set_float(x[row].scale[b]);
            const tm_floats sum = tm_set_float(has_minimum ? x[row].sum[b] : x[row].offset[b]);
            TM_UNROLL for (size_t side = 0; side < 2; side++) {
                const tm_floats dots = widened[row][side];
                const tm_floats value =
                    five_bits || has_minimum ? tm_mulf(dots, scale) : tm_fma(dots, scale, sum);
                tm_floats total =
                    tm_add_scaled(tm_get_total(&totals, row, side), value, w_scales[side]);
                if (has_minimum) total = tm_add_scaled(total, sum, w->blocks[b].minimum[side]);
                tm_put_total(&totals, row, side, total);
            }
        }
        tm_keep_in_memory(memory);
    }
    tm_close_totals(&totals, rows);
}

TM_TILE_FUNCTION(tile_q4_0, TM_TILE_ROWS, tile_rows, false, false)
TM_TILE_FUNCTION(tile_q4_1, TM_TILE_ROWS, tile_rows, false, true)
TM_TILE_FUNCTION(tile_five_bits, TM_TILE_ROWS, tile_rows, true, false)
TM_TILE_FUNCTION(tile_q5_1, TM_TILE_ROWS, tile_rows, true, true)

#define KERNEL(type, type_id, tile)                                                                \
    TM_UNPACK_PANEL(type, store_block)                                                             \
    TM_TILE_KERNEL(type, type_id, TM_OWN(block_format), TM_TILE_ROWS, tile)

KERNEL(q4_0, TUNEMUL_Q4_0, tile_q4_0);
KERNEL(q4_0_v2, TUNEMUL_Q4_0_V2, tile_q4_0);
KERNEL(q4_1, TUNEMUL_Q4_1, tile_q4_1);
KERNEL(q4_1_v2, TUNEMUL_Q4_1_V2, tile_q4_1);
KERNEL(q5_0, TUNEMUL_Q5_0, tile_five_bits);
KERNEL(q5_1, TUNEMUL_Q5_1, tile_q5_1);
KERNEL(mxfp4, TUNEMUL_MXFP4, tile_five_bits);
