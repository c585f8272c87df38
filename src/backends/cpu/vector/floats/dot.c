// f16, bf16 and f32 for small batches. Lanes run along K, so the weights are used as they lie. Four
// of their rows meet three of X at a time, a unit at a time, which keeps them in the first-level
// cache.
#include "backends/cpu/vector/floats/floats.h"
#include "base/size.h"

enum { ROWS = 24, PASS_ROWS = 3, COLUMNS = 4, STRETCH = COLUMNS * TM_LANES, NEAR_BYTES = 256 };

// A unit of four weight rows, and how far the prefetching of the next four has come.
typedef struct pass {
    const uint8_t *w[COLUMNS];
    int64_t count;
    int64_t ahead, ahead_step; // from each of `w`, and its growth at each stretch
} pass;

TM_INLINE void multiply(const pass *pass, int64_t at, int64_t count, const float *x,
                        tunemul_type type, tm_floats sums[][COLUMNS], int64_t rows) {
    tm_floats values[PASS_ROWS];
    TM_UNROLL for (int64_t row = 0; row < rows; row++) {
        values[row] = tm_load_floats(x + row * TM_FLOAT_ROW + at);
    }
    TM_UNROLL for (int c = 0; c < COLUMNS; c++) {
        tm_floats weights =
            count >= TM_LANES
                ? tm_load_weights(pass->w[c] + at * tm_float_bytes(type), type)
                : tm_load_last_weights(pass->w[c] + at * tm_float_bytes(type), type, count);
        TM_UNROLL for (int64_t row = 0; row < rows; row++) {
            sums[row][c] = tm_accumulate(sums[row][c], weights, values[row]);
        }
    }
}

TM_INLINE void run_pass(pass *pass, const float *x, tm_floats kept[][COLUMNS], tunemul_type type,
                        int64_t rows) {
    tm_floats sums[PASS_ROWS][COLUMNS];
    TM_UNROLL for (int i = 0; i < rows * COLUMNS; i++) {
        sums[i / COLUMNS][i % COLUMNS] = kept[i / COLUMNS][i % COLUMNS];
    }
    int64_t at = 0;
    for (; at + STRETCH <= pass->count; at += STRETCH, pass->ahead += pass->ahead_step) {
        TM_UNROLL for (int64_t i = 0; i < COLUMNS; i++) {
            const int64_t lines = STRETCH * tm_float_bytes(type) / TM_CACHE_LINE;
            TM_UNROLL for (int64_t line = 0; line < lines; line++) {
                __builtin_prefetch(pass->w[i] + pass->ahead + line * (pass->ahead_step / lines), 0,
                                   2);
            }
            if (lines == 1) __builtin_prefetch(pass->w[i] + at * tm_float_bytes(type) + NEAR_BYTES);
            multiply(pass, at + TM_LANES * i, TM_LANES, x, type, sums, rows);
        }
    }
    for (; at + TM_LANES <= pass->count; at += TM_LANES)
        multiply(pass, at, TM_LANES, x, type, sums, rows);
    TM_UNROLL for (int i = 0; i < rows * COLUMNS; i++) {
        kept[i / COLUMNS][i % COLUMNS] = sums[i / COLUMNS][i % COLUMNS];
    }
    if (at < pass->count) multiply(pass, at, pass->count - at, x, type, kept, rows);
}

TM_INLINE void run_passes(pass *pass, const float *x, tm_floats sums[][COLUMNS], tunemul_type type,
                          int64_t rows) {
    if (rows == 1) run_pass(pass, x, sums, type, 1);
    for (int64_t row = 0; rows > 1 && row < rows;) {
        // One row alone has too few sums to hide the multiplies' latency.
        const bool is_pair = rows - row == 2 || rows - row == 4;
        if (is_pair) run_pass(pass, x + row * TM_FLOAT_ROW, sums + row, type, 2);
        else run_pass(pass, x + row * TM_FLOAT_ROW, sums + row, type, 3);
        row += is_pair ? 2 : 3;
    }
}

TM_INLINE void store_eight(const tm_floats first[COLUMNS], const tm_floats second[COLUMNS],
                           float *totals) {
    tm_floats sums[8];
    float eights[TM_EIGHTS][8];
    TM_UNROLL for (int c = 0; c < 8; c++) sums[c] = c < COLUMNS ? first[c] : second[c - COLUMNS];
    tm_store_floats((float *)eights, tm_sum_eights(sums, 1));
    for (int c = 0; c < 8; c++)
        totals[c] = eights[0][c] + (TM_EIGHTS > 1 ? eights[TM_EIGHTS - 1][c] : 0);
}

// A few rows of X fit in the first-level cache, and eight rows of W are then read to their ends.
// With more, a unit of X meets the whole panel while it is there.
TM_INLINE void dot(const tm_panel_rows *w, int64_t k, const char *x, int64_t x_unit_stride,
                   int rows, float *totals, tunemul_type type) {
    const int64_t ahead_step =
        tm_ceil_div(STRETCH * tm_float_bytes(type), tm_ceil_div(rows, PASS_ROWS));
    const int width = rows <= 2 * PASS_ROWS ? 2 * COLUMNS : TM_PANEL;
    for (int left = 0; left < TM_PANEL; left += width) {
        tm_floats sums[TM_PANEL / COLUMNS * ROWS][COLUMNS];
        memset(sums, 0, (size_t)(width * rows) * sizeof(tm_floats));
        for (int64_t first = 0; first < k; first += TM_UNIT) {
            const float *values = (const float *)(x + first / TM_UNIT * x_unit_stride);
            for (int column = 0; column < width; column += COLUMNS) {
                pass pass = {.count = tm_min(TM_UNIT, k - first),
                             .ahead = width * (w->rows[1] - w->rows[0]),
                             .ahead_step = ahead_step};
                for (int c = 0; c < COLUMNS; c++)
                    pass.w[c] = w->rows[left + column + c] + first * tm_float_bytes(type);
                run_passes(&pass, values, sums + column / COLUMNS * rows, type, rows);
            }
        }
        for (int row = 0; row < rows; row++)
            for (int column = 0; column < width; column += 8)
                store_eight(sums[column / COLUMNS * rows + row],
                            sums[(column / COLUMNS + 1) * rows + row],
                            totals + row * TM_PANEL + left + column);
    }
}

static void dot_f16(const tm_panel_rows *w, int64_t k, const void *x, int64_t x_unit_stride,
                    int rows, float *totals) {
    dot(w, k, x, x_unit_stride, rows, totals, TUNEMUL_F16);
}

static void dot_bf16(const tm_panel_rows *w, int64_t k, const void *x, int64_t x_unit_stride,
                     int rows, float *totals) {
    dot(w, k, x, x_unit_stride, rows, totals, TUNEMUL_BF16);
}

static void dot_f32(const tm_panel_rows *w, int64_t k, const void *x, int64_t x_unit_stride,
                    int rows, float *totals) {
    dot(w, k, x, x_unit_stride, rows, totals, TUNEMUL_F32);
}

#define KERNEL(type_id, function, usual_up_to)                                                     \
    {                                                                                              \
        .name = "dot", .type = (type_id), .isa = TM_TARGET_ISA, .format = &tm_float_format,        \
        .rows = ROWS, .columns = TM_PANEL, .small_batch = (usual_up_to), .dot = (function)         \
    }

const tm_kernel TM_OWN(dot_f16) = KERNEL(TUNEMUL_F16, dot_f16, 12);
const tm_kernel TM_OWN(dot_bf16) = KERNEL(TUNEMUL_BF16, dot_bf16, 12);
const tm_kernel TM_OWN(dot_f32) = KERNEL(TUNEMUL_F32, dot_f32, 18);
