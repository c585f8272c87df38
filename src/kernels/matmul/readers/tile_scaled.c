// The tiles that convert each run's sum, or each group's, and scale it in floats.
#include "kernels/matmul/readers/tile.h"

TM_INLINE void tile_rows(tm_scaling scaling, const tm_read_panel *w, const tm_plain_activations *x,
                         int64_t count, float *memory, tm_upcoming *upcoming, size_t rows) {
    const size_t parts = TM_BY_GROUPS(scaling) ? 16 : 8, steps = TM_UNIT / 4 / parts;
    tm_floats values[TM_PRODUCT_ROWS][2];
    TM_UNROLL for (size_t i = 0; i < TM_SUM_VECTORS(rows); i++) {
        values[i / 2][i % 2] = tm_set_float(0);
    }
    tm_keep_in_memory(values);
    const size_t end = (size_t)count / 4 / steps;
    TM_KEEP_LOOP for (size_t part = 0; part < end; part++) {
        tm_ints sums[TM_PRODUCT_ROWS][2];
        tm_prefetch_next_rows(x, sizeof *x, part, parts, rows);
        tm_signed_products(w->codes + steps * part, x->codes + 4 * steps * part,
                           tm_plain_centring(x, TM_BY_GROUPS(scaling), part), sizeof *x, steps,
                           sums, upcoming, rows);
        TM_UNROLL for (size_t i = 0; i < TM_SUM_VECTORS(rows); i++) {
            tm_floats dots = tm_widen(sums[i / 2][i % 2]);
            if (!TM_HAS_UNIT_SCALE(scaling))
                dots = tm_mulf(
                    dots, tm_row_lanes(&x->run_scales[part * 8 / parts], sizeof *x, i / 2, rows));
            values[i / 2][i % 2] = tm_add_scaled(
                values[i / 2][i % 2], dots, tm_as_floats(tm_columns_for(w->multipliers[part], i)));
        }
        tm_keep_in_memory(values);
    }
    TM_UNROLL for (size_t i = 0; i < 2 * rows; i++) {
        tm_tile_add(memory, i / 2, i % 2, tm_separate_row(values, i / 2, i % 2),
                    TM_HAS_UNIT_SCALE(scaling) ? x[i / 2].scale : 1);
    }
}

TM_SHARED_TILE_FUNCTION(TM_OWN(tile_run_scales), TM_PRODUCT_ROWS, tile_rows, TM_RUN_SCALES)
TM_SHARED_TILE_FUNCTION(TM_OWN(tile_group_scales), TM_PRODUCT_ROWS, tile_rows, TM_GROUP_SCALES)
#if TM_SUM_BITS == 32
TM_SHARED_TILE_FUNCTION(TM_OWN(tile_run_factors), TM_PRODUCT_ROWS, tile_rows, TM_RUN_FACTORS)
TM_SHARED_TILE_FUNCTION(TM_OWN(tile_group_factors), TM_PRODUCT_ROWS, tile_rows, TM_GROUP_FACTORS)
#endif
