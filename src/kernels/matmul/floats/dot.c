// The float types, for small batches. Lanes run along K, so the weights are used as they lie. Four
// of their rows meet a few of X at a time, over a stretch that stays in the first-level cache.
#include "base/size.h"
#include "kernels/matmul/floats/floats.h"

enum {
    ROWS = TM_REGISTERS > 16 ? 30 : 24,
    COLUMNS = 4,
    PASS_ROWS = TM_REGISTERS > 16 ? 6 : 3,
    TURN = COLUMNS * TM_VECTOR_VALUES
};
enum {
    RUN = TM_PANEL / COLUMNS,
    LONG_STRETCH = 2 * TM_UNIT,
    NEAR_BYTES = 256,
    STREAM_BYTES = 4096,
    FAR_STREAM_BYTES = 8192,
    NEAR_STREAM_BYTES = 1024
};

// A stretch of four weight rows, and how far the prefetching of later ones has come.
typedef struct pass {
    const uint8_t *w[COLUMNS];
    int64_t count, x_unit_stride;
    int64_t ahead, ahead_step; // from each of `w`, and its growth at each turn
    int64_t near;              // from the weights at hand to those asked into the first-level cache
} pass;

TM_INLINE void multiply(const pass *pass, int64_t at, int64_t count, const float *x,
                        tunemul_type type, tm_floats sums[][COLUMNS], int64_t rows) {
    tm_floats values[PASS_ROWS];
    TM_UNROLL for (int64_t row = 0; row < rows; row++) {
        values[row] = tm_load_floats(x + row * TM_X_ROW);
    }
    TM_UNROLL for (int c = 0; c < COLUMNS; c++) {
        const uint8_t *from = pass->w[c] + at * tm_float_bytes(type);
        const tm_floats weights = count >= TM_VECTOR_VALUES
                                      ? tm_load_weights(from, type)
                                      : tm_load_last_weights(from, type, count);
        TM_UNROLL for (int64_t row = 0; row < rows; row++) {
            sums[row][c] = tm_accumulate_lanes(sums[row][c], weights, values[row]);
        }
    }
}

// A pass that is `alone` on its weights waits for memory, and asks for every line. Passes that
// share them are short of instructions, and each asks for a part.
TM_INLINE void prefetch(const pass *pass, int column, int64_t at, tunemul_type type, bool alone) {
    const int64_t bytes = TURN * tm_float_bytes(type);
    TM_UNROLL for (int64_t line = 0; line < bytes; line += TM_CACHE_LINE) {
        if (alone)
            __builtin_prefetch(pass->w[column] + at * tm_float_bytes(type) + pass->near + line);
        if (line == 0 || (tm_fills_lanes(type) && (alone || 2 * line < bytes)))
            __builtin_prefetch(pass->w[column] + pass->ahead + line, 0, 2);
    }
}

// The stretch has at least one turn.
TM_INLINE void run_pass(pass *shared, const float *x, tm_floats kept[][COLUMNS], tunemul_type type,
                        bool alone, int64_t rows) {
    pass pass = *shared;
    tm_floats sums[PASS_ROWS][COLUMNS];
    TM_UNROLL for (int i = 0; i < rows * COLUMNS; i++) {
        sums[i / COLUMNS][i % COLUMNS] = kept[i / COLUMNS][i % COLUMNS];
    }
    const int64_t unit_gap = pass.x_unit_stride / (int64_t)sizeof *x - TM_UNIT / TM_LANE_VALUES;
    int64_t at = 0;
    do {
        TM_UNROLL for (int i = 0; i < COLUMNS; i++) {
            prefetch(&pass, i, at, type, alone);
            multiply(&pass, at + TM_VECTOR_VALUES * i, TM_VECTOR_VALUES, x + TM_LANES * i, type,
                     sums, rows);
        }
        at += TURN;
        pass.ahead += pass.ahead_step;
        x += COLUMNS * TM_LANES + (at % TM_UNIT == 0 ? unit_gap : 0);
    } while (at + TURN <= pass.count);
    TM_UNROLL for (int i = 0; i < rows * COLUMNS; i++) {
        kept[i / COLUMNS][i % COLUMNS] = sums[i / COLUMNS][i % COLUMNS];
    }
    shared->ahead = pass.ahead;
}

TM_INLINE void prefetch_stream(const uint8_t *at, bool directly) {
    if (!directly) __builtin_prefetch(at + FAR_STREAM_BYTES, 0, 2);
    __builtin_prefetch(at + (directly ? STREAM_BYTES : NEAR_STREAM_BYTES));
}

// For one row of X, and a K of whole turns: a row of W from front to back. It adds in a pass's
// order, so that a row has the same bits at every batch.
TM_INLINE tm_floats stream_row(const uint8_t *w, int64_t k, const float *x, int64_t x_unit_stride,
                               tunemul_type type, bool directly) {
    const int64_t bytes = TM_VECTOR_VALUES * tm_float_bytes(type);
    const int64_t unit_gap = x_unit_stride / (int64_t)sizeof *x - TM_UNIT / TM_LANE_VALUES;
    tm_floats sum = tm_set_float(0);
    for (int64_t at = TURN; at <= k; at += TURN, w += COLUMNS * bytes) {
        TM_UNROLL for (int i = 0; i < COLUMNS; i++) {
            if (i * bytes % TM_CACHE_LINE == 0) prefetch_stream(w + i * bytes, directly);
            sum = tm_accumulate_lanes(sum, tm_load_weights(w + i * bytes, type),
                                      tm_load_floats(x + TM_LANES * i));
        }
        x += COLUMNS * TM_LANES + (at % TM_UNIT == 0 ? unit_gap : 0);
    }
    return sum;
}

// Functions of their own, or compilers take their loops for cold ones and spill.
typedef void pass_function(pass *pass, const float *x, tm_floats sums[][COLUMNS], int rows);
typedef struct passes {
    tunemul_type type;
    pass_function *alone, *sharing;
} passes;

// The last two passes share their rows evenly: one row has too few sums to hide the multiplies'
// latency.
TM_INLINE void run_passes(const passes *own, pass *pass, const float *x, tm_floats sums[][COLUMNS],
                          int rows) {
    for (int row = 0, taken; pass->count >= TURN && row < rows; row += taken) {
        const int left = rows - row;
        taken = left >= 2 * PASS_ROWS ? PASS_ROWS : left > PASS_ROWS ? left / 2 : left;
        (rows <= PASS_ROWS ? own->alone : own->sharing)(pass, x + row * TM_X_ROW, sums + row,
                                                        taken);
    }
    for (int64_t at = pass->count / TURN * TURN; at < pass->count; at += TM_VECTOR_VALUES)
        for (int row = 0; row < rows; row++)
            multiply(pass, at, pass->count - at,
                     x + at / TM_UNIT * pass->x_unit_stride / (int64_t)sizeof *x +
                         at % TM_UNIT / TM_LANE_VALUES + row * TM_X_ROW,
                     own->type, sums + row, 1);
}

TM_INLINE void store_eight(tm_floats sums[][COLUMNS], int rows, int first, float *totals) {
    tm_floats own[8];
    float eights[TM_LANES];
    TM_UNROLL for (int c = 0; c < 8; c++) own[c] = sums[c % RUN * rows][(first + c) / RUN];
    tm_store_floats(eights, tm_sum_eights(own, 1));
    TM_UNROLL for (int c = 0; c < TM_LANES; c++) {
        totals[first + c % 8] = c < 8 ? eights[c] : totals[first + c % 8] + eights[c];
    }
}

// Memory is fastest in few long streams, so each column of the passes reads a run of consecutive
// rows, one after another. But where a stretch of many rows of X fits the first-level cache, it
// meets the whole panel while it is there.
static void dot(const passes *own, const tm_panel_rows *w, int64_t k, const char *x,
                int64_t x_unit_stride, int rows, float *totals) {
    const int64_t value_bytes = tm_float_bytes(own->type);
    const int together = TM_REGISTERS > 16 || rows <= 6 ? 1 : RUN;
    const int64_t stretch = together == 1 ? LONG_STRETCH : TM_UNIT;
    pass pass = {.x_unit_stride = x_unit_stride,
                 .ahead_step = tm_ceil_div(TURN * value_bytes, tm_ceil_div(rows, PASS_ROWS))};
    tm_floats sums[RUN * ROWS][COLUMNS];
    memset(sums, 0, (size_t)(TM_PANEL * rows) * sizeof(tm_floats));
    for (int left = 0; left < RUN; left += together) {
        const int64_t next_row = left + together < RUN ? w->rows[left + 1] - w->rows[left]
                                                       : w->ahead - (w->rows[left] - w->rows[0]);
        for (int64_t first = 0; first < k; first += stretch) {
            const float *values = (const float *)(x + first / TM_UNIT * x_unit_stride);
            for (int row = left; row < left + together; row++) {
                pass.count = tm_min(stretch, k - first);
                pass.ahead =
                    first + stretch < k ? stretch * value_bytes : next_row - first * value_bytes;
                pass.near = w->core->prefetch_level == 1 ? pass.ahead : NEAR_BYTES;
                for (int c = 0; c < COLUMNS; c++)
                    pass.w[c] = w->rows[RUN * c + row] + first * value_bytes;
                run_passes(own, &pass, values, sums + row * rows, rows);
            }
        }
    }
    for (int row = 0; row < rows; row++)
        for (int first = 0; first < TM_PANEL; first += 8)
            store_eight(sums + row, rows, first, totals + row * TM_PANEL);
}

// One stream is faster still, if the rows make one. On narrow vectors its single sum would not keep
// up.
TM_INLINE bool dot_in_one_stream(tunemul_type type, const tm_panel_rows *w, int64_t k,
                                 const float *x, int64_t x_unit_stride, float *totals) {
    if (TM_EIGHTS == 1 || k % TURN != 0 || w->row_stride != k * tm_float_bytes(type)) return false;
    tm_floats sums[RUN][COLUMNS];
    TM_KEEP_LOOP for (int row = 0; row < TM_PANEL; row++) {
        sums[row % RUN][row / RUN] =
            w->core->prefetch_level == 1
                ? stream_row(w->rows[row], k, x, x_unit_stride, type, true)
                : stream_row(w->rows[row], k, x, x_unit_stride, type, false);
    }
    for (int first = 0; first < TM_PANEL; first += 8) store_eight(sums, 1, first, totals);
    return true;
}

#define PASS(name, type_id, is_alone)                                                              \
    static void name(pass *pass, const float *x, tm_floats sums[][COLUMNS], int rows) {            \
        TM_WITH_ROWS(rows, PASS_ROWS, run_pass, pass, x, sums, type_id, is_alone);                 \
    }

#define KERNEL(suffix, type_id, usual_up_to)                                                       \
    PASS(alone_##suffix, type_id, true)                                                            \
    PASS(sharing_##suffix, type_id, false)                                                         \
    static void dot_##suffix(const tm_panel_rows *w, int64_t k, const void *x,                     \
                             int64_t x_unit_stride, int rows, float *totals) {                     \
        static const passes own = {type_id, alone_##suffix, sharing_##suffix};                     \
        if (rows == 1 && dot_in_one_stream(type_id, w, k, x, x_unit_stride, totals)) return;       \
        dot(&own, w, k, x, x_unit_stride, rows, totals);                                           \
    }                                                                                              \
    const tm_kernel TM_OWN(dot_##suffix) = {.name = "dot",                                         \
                                            .type = (type_id),                                     \
                                            .isa = TM_TARGET_ISA,                                  \
                                            .format = &TM_X_FORMAT,                                \
                                            .rows = ROWS,                                          \
                                            .columns = TM_PANEL,                                   \
                                            .small_batch = (usual_up_to),                          \
                                            .dot = dot_##suffix}

KERNEL(bf16, TUNEMUL_BF16, TM_LANE_VALUES > 1 ? ROWS : TM_EIGHTS > 1 ? 22 : 12);
#if TM_LANE_VALUES == 1
KERNEL(f16, TUNEMUL_F16, TM_EIGHTS > 1 ? 30 : 12);
KERNEL(f8_e4m3, TUNEMUL_F8_E4M3, 8);
KERNEL(f32, TUNEMUL_F32, TM_EIGHTS > 1 ? 30 : 18);
#endif
