// Leads a quantized dot kernel along a panel's rows.
#include "backends/cpu/vector/dots/dot.h"

enum {
    CACHED_UNITS = 48, // of activations, with room to spare in a 32 KiB cache
    NEAR_BYTES = 512,
    MOST_UNIT_BYTES = 8 * sizeof(tm_q8_0_v2),
};

// Blocks of zeros complete a row's last unit. They meet zeros, and need only be finite.
static void add_short_unit(void (*add)(tm_stretch *), tm_stretch *stretch, size_t bytes,
                           size_t unit_bytes) {
    _Alignas(TM_CACHE_LINE) uint8_t padded[TM_PANEL * MOST_UNIT_BYTES];
    memset(padded, 0, TM_PANEL * unit_bytes);
    for (size_t column = 0; column < TM_PANEL; column++) {
        __builtin_prefetch(stretch->w[column] + tm_max(stretch->ahead.far, stretch->ahead.near), 0,
                           2);
        stretch->w[column] = memcpy(padded + column * unit_bytes, stretch->w[column], bytes);
    }
    stretch->ahead = (tm_lookahead){0, 0};
    stretch->units = 1;
    add(stretch);
}

void TM_OWN(dot_in_stretches)(void (*add)(tm_stretch *), const tm_panel_rows *w, int64_t k,
                              const void *x, int64_t x_unit_stride, int rows, float *totals) {
    const int block_shift = __builtin_ctzll((uint64_t)w->type->block_values);
    const int64_t unit_bytes = (TM_UNIT >> block_shift) * w->block_stride;
    tm_stretch stretch;
    memcpy(stretch.w, w->rows, sizeof stretch.w);
    stretch.ahead =
        w->directly ? (tm_lookahead){0, w->ahead} : (tm_lookahead){w->ahead, NEAR_BYTES};
    stretch.x = x;
    stretch.x_unit_stride = x_unit_stride;
    stretch.rows = rows;
    for (int row = 0; row < rows; row++)
        TM_UNROLL for (int pass = 0; pass < TM_DOT_PASSES; pass++) {
            stretch.sums[row][pass] = tm_set_float(0);
        }

    // Several rows of X outgrow the first-level cache, so a stretch of them meets the whole panel
    // before the next is read.
    const int64_t longest = rows > 1 ? CACHED_UNITS / rows : k;
    for (int64_t left = k / TM_UNIT; left > 0; left -= stretch.units) {
        stretch.units = tm_min(left, longest);
        add(&stretch);
        for (int column = 0; column < TM_PANEL; column++)
            stretch.w[column] += stretch.units * unit_bytes;
        stretch.x += stretch.units * x_unit_stride;
    }
    if (k % TM_UNIT != 0)
        add_short_unit(add, &stretch, (size_t)((k % TM_UNIT >> block_shift) * w->block_stride),
                       (size_t)unit_bytes);

    for (int row = 0; row < rows; row++)
        for (int pass = 0; pass < TM_DOT_PASSES; pass += 8)
            tm_store_floats(totals + row * TM_PANEL + pass,
                            tm_sum_eights(&stretch.sums[row][pass], 1));
}
