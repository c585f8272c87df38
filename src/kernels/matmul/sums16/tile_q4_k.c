#include "kernels/matmul/groups.h"
#include "kernels/matmul/sums16/paired.h"

// Groups 2p and 2p + 1 are runs A and B of pair p.
typedef struct panel {
    tm_ints codes[TM_UNIT / 4][2];
    tm_ints factors[4][2], minimums[4][2];
    tm_floats scale[2], minimum_scale[2];
} panel;

static void unpack_q4_k(const tm_panel_rows *w, int64_t first, int64_t count, void *unpacked) {
    (void)count;
    panel *out = unpacked;
    const size_t block = (size_t)(first / TM_UNIT) * sizeof(tm_q4_k);
    TM_KEEP_LOOP for (size_t side = 0; side < 2; side++) {
        const uint8_t *rows[TM_LANES];
        memcpy(rows, w->rows + TM_LANES * side, sizeof rows);
        tm_group_scales scales;
        tm_scales_q4_k(rows, block, &scales);
        TM_UNROLL for (size_t pair = 0; pair < 4; pair++) {
            out->factors[pair][side] = tm_spread_bytes(scales.factors[pair / 2], pair % 2);
            out->minimums[pair][side] = tm_spread_bytes(scales.minimums[pair / 2], pair % 2);
        }
        out->scale[side] = scales.scale;
        out->minimum_scale[side] = scales.minimum_scale;
        TM_KEEP_LOOP for (size_t part = 0; part < 8; part++) {
            tm_ints nibbles[4];
            tm_load_byte_pairs(rows, block + offsetof(tm_q4_k, nibbles) + 16 * part, nibbles);
            TM_UNROLL for (size_t i = 0; i < 4; i++) {
                tm_store_paired(tm_low_nibbles(nibbles[i]), tm_high_nibbles(nibbles[i]),
                                &out->codes[8 * part + 2 * i], side);
            }
        }
    }
}

TM_INLINE void tile_rows(size_t steps, const panel *w, const tm_paired_activations *x,
                         int64_t count, float *totals, tm_upcoming *upcoming, size_t rows) {
    (void)count;
    tm_ints dots[TM_TILE_ROWS][2];
    tm_paired_start(dots, rows);
    TM_KEEP_LOOP for (size_t step = 0; step < TM_UNIT / 4; step += steps) {
        tm_ints sums[TM_TILE_ROWS][2];
        tm_tile_products(w->codes + step, (const int8_t *)x + 4 * step, sizeof *x, steps, false,
                         sums, upcoming, rows);
        tm_paired_widen(sums, w->factors[step / 16], step == 0, dots, rows);
    }
    tm_paired_finish(dots, rows);
    TM_UNROLL for (size_t row = 0; row < rows; row++) {
        tm_ints minimums[2] = {0};
        TM_UNROLL for (size_t i = 0; i < 8; i++) {
            const tm_ints sums = tm_broadcast_bytes(x[row].run_sums[i / 2]);
            minimums[i % 2] = tm_add32(minimums[i % 2], tm_weigh(sums, w->minimums[i / 2][i % 2]));
        }
        TM_UNROLL for (size_t side = 0; side < 2; side++) {
            const tm_floats value = tm_fnma(tm_to_floats(minimums[side]), w->minimum_scale[side],
                                            tm_mulf(tm_to_floats(dots[row][side]), w->scale[side]));
            tm_tile_add(totals, row, side, value, x[row].scale);
        }
    }
}

TM_TILE_FUNCTION(tile_light, TM_TILE_ROWS, tile_rows, 16)
TM_TILE_FUNCTION(tile_heavy, TM_TILE_ROWS, tile_rows, 8)
TM_TILE_BY_WEIGHT(tile, tm_paired_activations, has_heavy_run, tile_light, tile_heavy)
TM_TILE_KERNEL(q4_k, TUNEMUL_Q4_K, TM_OWN(paired_format), TM_TILE_ROWS, tile);
