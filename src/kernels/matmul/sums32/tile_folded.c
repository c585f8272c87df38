// q2_K and q3_K, whose codes times their factors fit in a byte, so that one sum serves a whole
// unit. The products are negated, because q3_K's reach +128 and only -124.
#include "kernels/matmul/sums32/group_tile.h"

// Where one instruction adds two products of 16 bits, q2_K's minimums go by pairs, as integers.
enum { PAIRS_MINIMUMS = TM_HAS_VNNI, RUN_STEPS = 8 };

typedef struct panel {
    tm_ints codes[TM_UNIT / 4][2];
    union {
        tm_floats minimums[16][2];
        tm_ints minimum_pairs[8][2];
    };
    tm_floats scale[2], minimum_scale[2];
} panel;

TM_INLINE void unpack_minimums(const tm_group_scales *scales, panel *out, size_t side) {
    out->minimum_scale[side] = tm_subf(tm_set_float(0), scales->minimum_scale);
    TM_UNROLL for (size_t group = 0; group < 16; group++) {
        const tm_ints minimum = tm_signed_byte(scales->minimums, group);
        if (!PAIRS_MINIMUMS)
            out->minimums[group][side] = tm_mulf(tm_to_floats(minimum), out->minimum_scale[side]);
        else if (group % 2)
            out->minimum_pairs[group / 2][side] =
                tm_or(tm_signed_byte(scales->minimums, group - 1), tm_shl32(minimum, 16));
    }
}

TM_INLINE void unpack(const tm_panel_rows *w, int64_t first, bool is_q2_k, panel *out) {
    const size_t block = (size_t)(first / TM_UNIT) * (is_q2_k ? sizeof(tm_q2_k) : sizeof(tm_q3_k));
    TM_KEEP_LOOP for (size_t side = 0; side < 2; side++) {
        const uint8_t *rows[TM_LANES];
        memcpy(rows, w->rows + TM_LANES * side, sizeof rows);
        tm_group_scales scales;
        tm_ints factors[16]; // negated, in both words of a lane
        (is_q2_k ? tm_scales_q2_k : tm_scales_q3_k)(rows, block, &scales);
        out->scale[side] = tm_subf(tm_set_float(0), scales.scale);
        if (is_q2_k) unpack_minimums(&scales, out, side);
        TM_UNROLL for (size_t group = 0; group < 16; group++) {
            const tm_ints factor = tm_signed_byte(scales.factors, group);
            factors[group] = tm_mul16(tm_or(tm_and(factor, tm_set32(0xffff)), tm_shl32(factor, 16)),
                                      tm_set16(-1));
        }
        TM_KEEP_LOOP for (size_t part = 0; part < 4; part++) {
            const size_t half = part / 2, group = part % 2;
            tm_ints runs[4][4];
            (is_q2_k ? tm_codes_q2_k : tm_codes_q3_k)(rows, block + 16 * group, half,
                                                      tm_load_transposed, runs);
            TM_UNROLL for (size_t run = 0; run < 4; run++) {
                // Words are multiplied. With 128 added each byte's result is in range, so whatever
                // carries between them cancels.
                const tm_ints factor = factors[8 * half + 2 * run + group];
                const tm_ints offset =
                    tm_add16(tm_mul16(factor, tm_set16(is_q2_k ? 0 : -0x0404)), tm_set8(-128));
                tm_ints codes[4];
                TM_UNROLL for (size_t step = 0; step < 4; step++) {
                    codes[step] =
                        tm_centre_codes(tm_add16(tm_mul16(runs[step][run], factor), offset), 128);
                }
                tm_ints(*steps)[2] = &out->codes[32 * half + RUN_STEPS * run + 4 * group];
                tm_store_steps(codes[0], codes[1], steps, side);
                tm_store_steps(codes[2], codes[3], steps + 2, side);
            }
        }
    }
}

TM_INLINE void add_minimum_pairs(const panel *w, const tm_group_activations *x,
                                 tm_floats values[][2], size_t rows) {
    tm_ints sums[TM_PRODUCT_ROWS][2];
    TM_UNROLL for (size_t i = 0; i < 2 * rows; i++) sums[i / 2][i % 2] = tm_set32(0);
    TM_UNROLL for (size_t run = 0; run < 8; run++) {
        TM_UNROLL for (size_t i = 0; i < 2 * rows; i++) {
            sums[i / 2][i % 2] = tm_add_weighed(sums[i / 2][i % 2], w->minimum_pairs[run][i % 2],
                                                tm_broadcast_bytes(x[i / 2].group_sums[run]));
            TM_PIN(sums[i / 2][i % 2]);
        }
    }
    TM_UNROLL for (size_t i = 0; i < 2 * rows; i++) {
        values[i / 2][i % 2] =
            tm_fma(tm_mulf(tm_to_floats(sums[i / 2][i % 2]), w->minimum_scale[i % 2]),
                   tm_set_float(x[i / 2].scale), values[i / 2][i % 2]);
    }
}

TM_INLINE void tile_rows(bool is_q2_k, const panel *w, const tm_group_activations *x, int64_t count,
                         float *totals, tm_upcoming *upcoming, size_t rows) {
    (void)count;
    tm_ints sums[TM_PRODUCT_ROWS][2];
    tm_signed_products(w->codes, x->codes, &x->unit_centring, sizeof *x, 0, sums, upcoming, rows);
    TM_KEEP_LOOP for (size_t step = 0; step < TM_UNIT / 4; step += RUN_STEPS) {
        tm_prefetch_next_rows(x, sizeof *x, step / RUN_STEPS, 8, rows);
        tm_more_products(w->codes + step, x->codes + 4 * step, sizeof *x, RUN_STEPS, sums, upcoming,
                         rows);
    }
    tm_floats values[TM_PRODUCT_ROWS][2];
    tm_scale_unit(sums, w->scale, x, totals, values, rows);
    if (is_q2_k && PAIRS_MINIMUMS) add_minimum_pairs(w, x, values, rows);
    else if (is_q2_k) tm_add_minimums(w->minimums, false, x, values, rows);
    tm_store_values(values, totals, rows);
}

#define KERNEL(type, type_id, is_q2_k)                                                             \
    static void unpack_##type(const tm_panel_rows *w, int64_t first, int64_t count, void *out) {   \
        (void)count;                                                                               \
        unpack(w, first, is_q2_k, out);                                                            \
    }                                                                                              \
    TM_TILE_FUNCTION(tile_##type, TM_PRODUCT_ROWS, tile_rows, is_q2_k)                             \
    TM_TILE_KERNEL(type, type_id, TM_OWN(group_format), TM_PRODUCT_ROWS, tile_##type)

KERNEL(q2_k, TUNEMUL_Q2_K, true);
KERNEL(q3_k, TUNEMUL_Q3_K, false);
