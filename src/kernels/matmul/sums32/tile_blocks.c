// Every type that has a scale for each 32 values, and iq4_xs, whose factors join its scale.
#include "kernels/matmul/block_format.h"
#include "kernels/matmul/blocks.h"
#include "kernels/matmul/sums32/products.h"

typedef struct panel {
    struct {
        tm_ints codes[8][2];
        tm_column_values scale, minimum;
    } blocks[8];
} panel;

// Defines store_NAME, for a reader whose codes are `centre` too large.
#define STORE(name, centre)                                                                        \
    TM_INLINE void store_##name(const tm_lane_weights *block, void *out, int64_t b, size_t side) { \
        store_block(block, centre, out, b, side);                                                  \
    }

TM_INLINE void store_block(const tm_lane_weights *block, int centre, panel *out, int64_t b,
                           size_t side) {
    TM_UNROLL for (int s = 0; s < 8; s += 2) {
        tm_store_steps(tm_centre_codes(block->codes[s], centre),
                       tm_centre_codes(block->codes[s + 1], centre), &out->blocks[b].codes[s],
                       side);
    }
    tm_store_columns(tm_as_ints(block->scale), out->blocks[b].scale, side);
    tm_store_columns(tm_as_ints(block->minimum), out->blocks[b].minimum, side);
}

STORE(plain, 0)
STORE(four_bits, 8)
STORE(five_bits, 16)
STORE(bytes, TM_CODE_BIAS)

TM_INLINE void tile_rows(bool has_minimum, const panel *w, const tm_block_activations *x,
                         int64_t count, float *memory, tm_upcoming *upcoming, size_t rows) {
    _Static_assert(TM_JOINT_ROWS == 1 || !TM_ROOMY, "held totals are of single rows");
    // Joint rows are sorted once, after the last block.
    tm_floats joint[TM_PRODUCT_ROWS][2];
    float *kept = TM_JOINT_ROWS > 1 ? memset(joint, 0, sizeof joint) : memory;
    tm_tile_totals totals;
    tm_open_totals(&totals, kept, rows);
    TM_KEEP_LOOP for (int64_t b = 0; b < count / 32; b++) {
        tm_ints sums[TM_PRODUCT_ROWS][2];
        tm_prefetch_next_rows(x, sizeof *x, (size_t)b, 8, rows);
        tm_signed_products(w->blocks[b].codes, x->codes[b], &x->centring[b], sizeof *x, 8, sums,
                           upcoming, rows);
        // Read once: for all that the compiler knows, each store of a total changes them.
        tm_floats scales[TM_JOINT_ROWS][2], x_scales[TM_PRODUCT_ROWS];
        TM_UNROLL for (size_t i = 0; i < TM_SUM_VECTORS(1); i++) {
            scales[i / 2][i % 2] = tm_as_floats(tm_columns_for(w->blocks[b].scale, i));
        }
        TM_UNROLL for (size_t i = 0; i < TM_SUM_VECTORS(rows); i++) {
            const size_t row = i / 2, side = i % 2, first = row - row % TM_JOINT_ROWS;
            if (i == 2 * first) x_scales[first] = tm_row_lanes(&x->scale[b], sizeof *x, row, rows);
            tm_floats total = tm_add_scaled(tm_get_total(&totals, row, side),
                                            tm_mulf(tm_widen(sums[row][side]), x_scales[first]),
                                            scales[row % TM_JOINT_ROWS][side]);
            if (has_minimum)
                total = tm_fma(tm_as_floats(tm_columns_for(w->blocks[b].minimum, i)),
                               tm_row_lanes(&x->sum[b], sizeof *x, row, rows), total);
            tm_put_total(&totals, row, side, total);
        }
        tm_keep_in_memory(kept);
    }
    tm_close_totals(&totals, rows);
    if (TM_JOINT_ROWS == 1) return;
    TM_UNROLL for (size_t i = 0; i < 2 * rows; i++) {
        float *total = memory + TM_LANES * i;
        tm_store_floats(total,
                        tm_addf(tm_load_floats(total), tm_separate_row(joint, i / 2, i % 2)));
    }
}

TM_TILE_FUNCTION(tile, TM_PRODUCT_ROWS, tile_rows, false)
TM_TILE_FUNCTION(tile_with_minimums, TM_PRODUCT_ROWS, tile_rows, true)

#define KERNEL(type, type_id, store, tile)                                                         \
    TM_UNPACK_PANEL(type, store)                                                                   \
    TM_TILE_KERNEL(type, type_id, TM_OWN(block_format), TM_PRODUCT_ROWS, tile)

KERNEL(q4_0, TUNEMUL_Q4_0, store_four_bits, tile);
KERNEL(q4_0_v2, TUNEMUL_Q4_0_V2, store_four_bits, tile);
KERNEL(q4_1, TUNEMUL_Q4_1, store_plain, tile_with_minimums);
KERNEL(q4_1_v2, TUNEMUL_Q4_1_V2, store_plain, tile_with_minimums);
KERNEL(q5_0, TUNEMUL_Q5_0, store_five_bits, tile);
KERNEL(q5_1, TUNEMUL_Q5_1, store_five_bits, tile_with_minimums);
KERNEL(mxfp4, TUNEMUL_MXFP4, store_five_bits, tile);
KERNEL(q8_0, TUNEMUL_Q8_0, store_bytes, tile);
KERNEL(q8_0_v2, TUNEMUL_Q8_0_V2, store_bytes, tile);
KERNEL(iq4_nl, TUNEMUL_IQ4_NL, store_bytes, tile);

TM_UNPACK_IQ4_XS_PANEL(store_bytes)
TM_TILE_KERNEL(iq4_xs, TUNEMUL_IQ4_XS, TM_OWN(block_format), TM_PRODUCT_ROWS, tile);
