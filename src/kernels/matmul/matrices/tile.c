// The tile on AMX. Registers 0 to 3 hold the totals, 4 and 5 the two halves of X, and 6 and 7 the
// panel's sides.
#include "base/size.h"
#include "kernels/matmul/matrices/panel.h"
#include "simd/amx.h"

enum {
    SIDE = TM_MATRIX_SIDE,
    STEP_VALUES = 2 * SIDE,
    X_STRIDE = TM_X_ROW * sizeof(float),
    STRIDE = TM_MATRIX_TILE * sizeof(float), // of the totals, and of the panel
};

// The thread may be a host's, whose own kernels set their shapes once and rely on them.
void TM_OWN(enter)(tm_thread_state *displaced) {
    static const tm_matrix_shapes own = {.palette = 1,
                                         .row_bytes = {64, 64, 64, 64, 64, 64, 64, 64},
                                         .rows = {SIDE, SIDE, SIDE, SIDE, SIDE, SIDE, SIDE, SIDE}};
    tm_matrix_shapes found;
    tm_get_matrix_shapes(&found);
    memcpy(displaced, &found, sizeof found);
    tm_set_matrix_shapes(&own);
}

void TM_OWN(leave)(const tm_thread_state *displaced) {
    tm_matrix_shapes found;
    memcpy(&found, displaced, sizeof found);
    tm_set_matrix_shapes(&found);
}

// Sixteen rows.
typedef struct half {
    const float *x;
    float *totals;
} half;

TM_INLINE void prefetch_share(const void *first, int64_t bytes, int64_t step) {
    const int64_t share = tm_ceil_div(bytes, TM_UNIT / STEP_VALUES * TM_CACHE_LINE) * TM_CACHE_LINE;
    for (int64_t at = step * share; at < (step + 1) * share; at += TM_CACHE_LINE)
        __builtin_prefetch((const char *)first + at, 0, 2);
}

TM_INLINE void multiply(const tm_matrix_panel *w, const half halves[2], bool has_two, int64_t count,
                        const float *next_totals, tm_upcoming upcoming) {
    tm_load_matrix(0, halves[0].totals, STRIDE);
    tm_load_matrix(1, halves[0].totals + SIDE, STRIDE);
    if (has_two) {
        tm_load_matrix(2, halves[1].totals, STRIDE);
        tm_load_matrix(3, halves[1].totals + SIDE, STRIDE);
    }
    for (int64_t step = 0; step * STEP_VALUES < count; step++) {
        tm_stream_matrix(4, halves[0].x + SIDE * step, X_STRIDE);
        tm_load_matrix(6, &w->pairs[SIDE * step][0], STRIDE);
        tm_add_matrix_product(0, 4, 6);
        tm_load_matrix(7, &w->pairs[SIDE * step][1], STRIDE);
        tm_add_matrix_product(1, 4, 7);
        if (has_two) {
            tm_stream_matrix(5, halves[1].x + SIDE * step, X_STRIDE);
            tm_add_matrix_product(2, 5, 6);
            tm_add_matrix_product(3, 5, 7);
            TM_UNROLL for (int line = 0; line < 8; line++) {
                __builtin_prefetch(next_totals + SIDE * (8 * step + line), 1);
            }
        }
        prefetch_share(upcoming.at, upcoming.bytes, step);
        prefetch_share(upcoming.x, upcoming.x_bytes, step);
    }
    tm_store_matrix(0, halves[0].totals, STRIDE);
    tm_store_matrix(1, halves[0].totals + SIDE, STRIDE);
    if (has_two) {
        tm_store_matrix(2, halves[1].totals, STRIDE);
        tm_store_matrix(3, halves[1].totals + SIDE, STRIDE);
    }
}

TM_INLINE void copy_rows(float *to, const float *from, int rows, int stride, int length) {
    for (int row = 0; row < rows; row++) TM_UNROLL for (int at = 0; at < length; at += TM_LANES) {
            tm_store(to + row * stride + at, tm_load(from + row * stride + at));
        }
}

// Copying a batch's last rows costs less than giving the registers other shapes. Rows never mix, so
// it does not matter what the copy has after them.
void TM_OWN(tile)(const void *w, const void *x, int64_t count, int rows, float *totals,
                  const tm_upcoming *upcoming) {
    _Alignas(64) float own_x[SIDE * TM_X_ROW], own_totals[SIDE * TM_MATRIX_TILE];
    const int whole = rows / SIDE, left = rows % SIDE;
    half halves[2] = {{x, totals},
                      {(const float *)x + SIDE * TM_X_ROW, totals + SIDE * TM_MATRIX_TILE}};
    if (left > 0) {
        copy_rows(own_x, halves[whole].x, left, TM_X_ROW, TM_UNIT / 2);
        copy_rows(own_totals, halves[whole].totals, left, TM_MATRIX_TILE, TM_MATRIX_TILE);
        halves[whole] = (half){own_x, own_totals};
    }
    if (rows > SIDE) multiply(w, halves, true, count, totals + rows * TM_MATRIX_TILE, *upcoming);
    else multiply(w, halves, false, count, NULL, *upcoming);
    copy_rows(totals + whole * SIDE * TM_MATRIX_TILE, own_totals, left, TM_MATRIX_TILE,
              TM_MATRIX_TILE);
}
