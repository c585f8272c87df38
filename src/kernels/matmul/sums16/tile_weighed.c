// The tile of readers with one scale for a unit. It widens its sums after a run, a group or half a
// group: the longest that these activations cannot overflow. All three give the same integers.
#include "kernels/matmul/readers/tile.h"
#include "kernels/matmul/sums16/paired.h"

// 16-bit adds wrap, so only the final sum must fit, and it starts at what centres the codes.
TM_INLINE void tile_rows(size_t steps, const tm_read_panel *w, const tm_plain_activations *x,
                         int64_t count, float *totals, tm_upcoming *upcoming, size_t rows) {
    (void)count;
    int32_t centring[TM_TILE_ROWS][TM_UNIT / 4];
    for (size_t row = 0; steps == 2 && row < rows; row++)
        tm_find_centring(x[row].codes, steps, TM_READ_BIAS, centring[row]);
    const size_t part_shift = w->by_groups ? 2 : 3;
    tm_ints dots[TM_TILE_ROWS][2];
    TM_UNROLL for (size_t i = 0; i < 2 * rows; i++) dots[i / 2][i % 2] = tm_set32(0);
    tm_keep_in_memory(dots);
    TM_KEEP_LOOP for (size_t step = 0; step < TM_UNIT / 4; step += steps) {
        tm_ints sums[TM_TILE_ROWS][2];
        TM_UNROLL for (size_t row = 0; row < rows; row++) {
            sums[row][0] = sums[row][1] =
                steps == 2
                    ? tm_broadcast_bytes(&centring[row][step])
                    : tm_broadcast_bytes(tm_plain_centring(&x[row], steps == 4, step / steps));
        }
        tm_tile_products(w->codes + step, x->codes + 4 * step, sizeof *x, steps, true, sums,
                         upcoming, rows);
        tm_paired_widen(sums, w->multipliers[step >> part_shift][0], false, dots, rows);
    }
    tm_paired_finish(dots, rows);
    TM_UNROLL for (size_t i = 0; i < 2 * rows; i++) {
        tm_tile_add(totals, i / 2, i % 2,
                    tm_mulf(tm_to_floats(dots[i / 2][i % 2]), w->scale[i % 2]), x[i / 2].scale);
    }
}

TM_TILE_FUNCTION(tile_runs, TM_TILE_ROWS, tile_rows, 8)
TM_TILE_FUNCTION(tile_groups, TM_TILE_ROWS, tile_rows, 4)
TM_TILE_FUNCTION(tile_half_groups, TM_TILE_ROWS, tile_rows, 2)

void TM_OWN(tile_weighed)(const void *unpacked, const void *x, int64_t count, int rows,
                          float *totals, const tm_upcoming *upcoming) {
    const tm_read_panel *w = unpacked;
    int64_t group_load = 0, run_load = 0;
    for (const tm_plain_activations *row = x, *end = row + rows; row < end; row++) {
        group_load = tm_max(group_load, row->group_load);
        run_load = tm_max(run_load, row->run_load);
    }
    if (!w->by_groups && run_load * w->largest_level <= INT16_MAX)
        tile_runs(w, x, count, rows, totals, upcoming);
    else if (group_load * w->largest_level <= INT16_MAX)
        tile_groups(w, x, count, rows, totals, upcoming);
    else tile_half_groups(w, x, count, rows, totals, upcoming);
}
