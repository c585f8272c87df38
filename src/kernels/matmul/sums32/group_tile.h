// What the tile kernels of K types share.
#pragma once

#include "kernels/matmul/groups.h"
#include "kernels/matmul/sums32/group_format.h"
#include "kernels/matmul/sums32/products.h"

// Sets `values` to the totals plus the unit's sums at both its scales.
TM_INLINE void tm_scale_unit(tm_ints sums[][2], const tm_floats scale[2],
                             const tm_group_activations *x, const float *totals,
                             tm_floats values[][2], size_t rows) {
    tm_floats joint[TM_PRODUCT_ROWS][2];
    TM_UNROLL for (size_t i = 0; i < TM_SUM_VECTORS(rows); i++) {
        joint[i / 2][i % 2] = tm_to_floats(sums[i / 2][i % 2]);
    }
    TM_UNROLL for (size_t i = 0; i < 2 * rows; i++) {
        values[i / 2][i % 2] =
            tm_fma(tm_mulf(tm_separate_row(joint, i / 2, i % 2), scale[i % 2]),
                   tm_set_float(x[i / 2].scale), tm_load_floats(totals + TM_LANES * i));
    }
}

TM_INLINE void tm_add_minimums(const tm_floats minimums[][2], bool are_runs,
                               const tm_group_activations *x, tm_floats values[][2], size_t rows) {
    const size_t groups = are_runs ? 8 : 16;
    TM_KEEP_LOOP for (size_t group = 0; group < groups; group++) {
        TM_UNROLL for (size_t i = 0; i < 2 * rows; i++) {
            values[i / 2][i % 2] =
                tm_accumulate(values[i / 2][i % 2], minimums[group][i % 2],
                              tm_set_float(x[i / 2].sums[tm_group_sum(are_runs, group)]));
        }
    }
}

TM_INLINE void tm_store_values(tm_floats values[][2], float *totals, size_t rows) {
    TM_UNROLL for (size_t i = 0; i < 2 * rows; i++) {
        tm_store_floats(totals + TM_LANES * i, values[i / 2][i % 2]);
    }
}
