// Leads a quantized dot kernel along a panel's rows.
#include "kernels/matmul/dots/dot.h"

enum { MOST_UNIT_BYTES = 8 * sizeof(tm_q8_0_v2) };

// Blocks of zeros complete a row's last unit. They meet zeros, and need only be finite.
static void add_short_unit(void (*add)(tm_stretch *), tm_stretch *stretch, size_t bytes,
                           size_t unit_bytes) {
    _Alignas(TM_CACHE_LINE) uint8_t padded[TM_PANEL * MOST_UNIT_BYTES];
    memset(padded, 0, TM_PANEL * unit_bytes);
    for (size_t column = 0; column < TM_PANEL; column++) {
        for (size_t at = 0; at < bytes; at += TM_CACHE_LINE) {
            const uint8_t *line = stretch->w[column] + at;
            if (stretch->directly) __builtin_prefetch(line + stretch->near[column]);
            else __builtin_prefetch(line + stretch->far[column], 0, 2);
        }
        stretch->near[column] = stretch->far[column] = 0;
        stretch->w[column] = memcpy(padded + column * unit_bytes, stretch->w[column], bytes);
    }
    stretch->units = 1;
    add(stretch);
}

// Memory is fastest when it is asked for in order. So where a panel is one piece, the next is asked
// for from front to back, whatever order this one is read in.
static void look_ahead(const tm_panel_rows *w, int64_t row_bytes, int64_t done, int64_t bytes,
                       bool is_only_stretch, tm_stretch *stretch) {
    const tm_core *core = w->core;
    const bool is_one_piece = w->rows[TM_PANEL - 1] - w->rows[0] == (TM_PANEL - 1) * row_bytes;
    const bool streams = is_one_piece && is_only_stretch && core->stream_bytes > 0;
    for (int64_t column = 0; column < TM_PANEL; column++) {
        int64_t ahead = w->ahead;
        if (streams) {
            const int64_t middle = column * row_bytes + row_bytes / 2 + core->stream_bytes;
            const bool leaves = middle > TM_PANEL * row_bytes && w->ahead != 0;
            ahead = core->stream_bytes + (leaves ? w->ahead - TM_PANEL * row_bytes : 0);
        } else if (is_one_piece && !is_only_stretch) {
            ahead += (TM_PANEL - 1) * done + column * (bytes - row_bytes);
        }
        stretch->far[column] = ahead;
        stretch->near[column] = stretch->directly ? ahead : core->near_bytes;
    }
}

void TM_OWN(dot_in_stretches)(void (*add)(tm_stretch *), const tm_panel_rows *w, int64_t k,
                              const void *x, int64_t x_unit_stride, int rows, float *totals) {
    const int block_shift = __builtin_ctzll((uint64_t)w->type->block_values);
    const int64_t unit_bytes = (TM_UNIT >> block_shift) * w->block_stride;
    const int64_t row_bytes = (k >> block_shift) * w->block_stride;
    // A short last unit runs on into the next rows, whose weights meet zeros. Only a matrix's last
    // panel has to be copied.
    const bool runs_on = tm_round_up(row_bytes, unit_bytes) - row_bytes <= w->bytes_after;
    const int64_t units = runs_on ? tm_ceil_div(k, TM_UNIT) : k / TM_UNIT;
    const tm_core *core = w->core;
    tm_stretch stretch;
    memcpy(stretch.w, w->rows, sizeof stretch.w);
    stretch.directly = core->prefetch_level == 1;
    stretch.x = x;
    stretch.x_unit_stride = x_unit_stride;
    stretch.rows = rows;
    for (int row = 0; row < rows; row++)
        TM_UNROLL for (int pass = 0; pass < TM_DOT_PASSES; pass++) {
            stretch.sums[row][pass] = tm_set_float(0);
        }

    // Several rows of X outgrow the first-level cache, so a stretch of them meets the whole panel
    // before the next is read.
    const int64_t longest =
        rows > 1 && rows * units > core->cached_units ? core->cached_units / rows : units;
    if (units == 0) look_ahead(w, row_bytes, 0, 0, true, &stretch);
    for (int64_t done = 0; done < units; done += stretch.units) {
        stretch.units = tm_min(units - done, longest);
        look_ahead(w, row_bytes, done * unit_bytes, stretch.units * unit_bytes, longest == units,
                   &stretch);
        add(&stretch);
        for (int column = 0; column < TM_PANEL; column++)
            stretch.w[column] += stretch.units * unit_bytes;
        stretch.x += stretch.units * x_unit_stride;
    }
    if (units * TM_UNIT < k)
        add_short_unit(add, &stretch, (size_t)((k % TM_UNIT >> block_shift) * w->block_stride),
                       (size_t)unit_bytes);

    for (int row = 0; row < rows; row++)
        for (int pass = 0; pass < TM_DOT_PASSES; pass += 8)
            tm_store_floats(totals + row * TM_PANEL + pass,
                            tm_sum_eights(&stretch.sums[row][pass], 1));
}
