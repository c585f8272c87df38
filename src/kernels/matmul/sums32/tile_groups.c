// q4_K, q5_K and q6_K. One multiply applies a group's factor to its sum, and the scales wait for
// the unit's end. Codes are centred so that those sums fit in 16 bits: 32 * 8 * 127 = 32512 for
// q4_K. Where the others' might not, x86 takes a slower multiply that reads all 32.
#include "kernels/matmul/sums32/group_tile.h"

// A weight is scale * factor * code by groups of 16, or that plus a minimum by runs of 32.
typedef struct panel {
    tm_ints codes[TM_UNIT / 4][2];
    tm_column_values factors[16];
    tm_floats minimums[8][2];
    tm_floats scale[2];
} panel;

typedef struct layout {
    tm_codes_reader *read_codes;
    tm_scales_reader *read_scales;
    size_t block_bytes;
    int centre;
    bool has_runs;
} layout;

TM_INLINE void unpack_scales(const uint8_t *const rows[TM_LANES], size_t block, layout type,
                             panel *out, size_t side) {
    tm_group_scales scales;
    type.read_scales(rows, block, &scales);
    out->scale[side] = scales.scale;
    const size_t groups = type.has_runs ? 8 : 16;
    TM_UNROLL for (size_t group = 0; group < groups; group++) {
        const tm_ints factor = tm_signed_byte(scales.factors, group);
        tm_store_columns(TM_WEIGHED_BITS == 16 ? tm_and(factor, tm_set32(0xffff)) : factor,
                         out->factors[group], side);
        if (!type.has_runs) continue;
        const tm_floats middle =
            tm_mulf(tm_to_floats(factor), tm_mulf(scales.scale, tm_set_float((float)type.centre)));
        out->minimums[group][side] = tm_fnma(tm_to_floats(tm_signed_byte(scales.minimums, group)),
                                             scales.minimum_scale, middle);
    }
}

TM_INLINE void unpack(const tm_panel_rows *w, int64_t first, layout type, panel *out) {
    const size_t block = (size_t)(first / TM_UNIT) * type.block_bytes;
    TM_KEEP_LOOP for (size_t side = 0; side < 2; side++) {
        const uint8_t *rows[TM_LANES];
        memcpy(rows, w->rows + TM_LANES * side, sizeof rows);
        TM_KEEP_LOOP for (size_t part = 0; part < 4; part++) {
            const size_t half = part / 2, group = part % 2;
            tm_ints runs[4][4];
            type.read_codes(rows, block + 16 * group, half, tm_load_transposed, runs);
            TM_UNROLL for (size_t i = 0; i < 8; i++) {
                const size_t run = i / 2, step = i % 2 * 2;
                tm_store_steps(tm_centre_codes(runs[step][run], type.centre),
                               tm_centre_codes(runs[step + 1][run], type.centre),
                               &out->codes[32 * half + 8 * run + 4 * group + step], side);
            }
        }
        unpack_scales(rows, block, type, out, side);
    }
}

TM_INLINE void tile_rows(bool has_runs, bool heavy, const panel *w, const tm_group_activations *x,
                         int64_t count, float *totals, tm_upcoming *upcoming, size_t rows) {
    (void)count;
    const size_t groups = has_runs ? 8 : 16, steps = TM_UNIT / 4 / groups;
    tm_ints dots[TM_PRODUCT_ROWS][2];
    TM_UNROLL for (size_t i = 0; i < TM_SUM_VECTORS(rows); i++) dots[i / 2][i % 2] = tm_set32(0);
    tm_keep_in_memory(dots);
    TM_KEEP_LOOP for (size_t group = 0; group < groups; group++) {
        tm_ints sums[TM_PRODUCT_ROWS][2];
        tm_prefetch_next_rows(x, sizeof *x, group, groups, rows);
        tm_signed_products(w->codes + steps * group, x->codes + 4 * steps * group,
                           &x->centring[tm_group_sum(has_runs, group)], sizeof *x, steps, sums,
                           upcoming, rows);
        TM_UNROLL for (size_t i = 0; i < TM_SUM_VECTORS(rows); i++) {
            const tm_ints factors = tm_columns_for(w->factors[group], i), sum = sums[i / 2][i % 2];
            tm_ints dot = dots[i / 2][i % 2];
            if (heavy) dot = tm_add32(dot, tm_mul32(sum, tm_sar32(tm_shl32(factors, 16), 16)));
            else dot = tm_add_weighed(dot, sum, factors);
            TM_PIN(dot);
            dots[i / 2][i % 2] = dot;
        }
        tm_keep_in_memory(dots);
    }
    tm_floats values[TM_PRODUCT_ROWS][2];
    tm_scale_unit(dots, w->scale, x, totals, values, rows);
    if (has_runs) tm_add_minimums(w->minimums, true, x, values, rows);
    tm_store_values(values, totals, rows);
}

TM_TILE_FUNCTION(light_runs, TM_PRODUCT_ROWS, tile_rows, true, false)
TM_TILE_FUNCTION(light_groups, TM_PRODUCT_ROWS, tile_rows, false, false)
#if defined(__x86_64__)
TM_TILE_FUNCTION(heavy_runs, TM_PRODUCT_ROWS, tile_rows, true, true)
TM_TILE_FUNCTION(heavy_groups, TM_PRODUCT_ROWS, tile_rows, false, true)
TM_TILE_BY_WEIGHT(tile_runs, tm_group_activations, has_heavy_group, light_runs, heavy_runs)
TM_TILE_BY_WEIGHT(tile_groups, tm_group_activations, has_heavy_group, light_groups, heavy_groups)
#else
#define tile_runs light_runs
#define tile_groups light_groups
#endif

#define KERNEL(type, type_id, tile, ...)                                                           \
    static void unpack_##type(const tm_panel_rows *w, int64_t first, int64_t count, void *out) {   \
        (void)count;                                                                               \
        unpack(w, first,                                                                           \
               (layout){tm_codes_##type, tm_scales_##type, sizeof(tm_##type), __VA_ARGS__}, out);  \
    }                                                                                              \
    TM_TILE_KERNEL(type, type_id, TM_OWN(group_format), TM_PRODUCT_ROWS, tile)

KERNEL(q4_k, TUNEMUL_Q4_K, light_runs, 8, true);
KERNEL(q5_k, TUNEMUL_Q5_K, tile_runs, 16, true);
KERNEL(q6_k, TUNEMUL_Q6_K, tile_groups, 32, false);
