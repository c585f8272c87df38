// f16, bf16 and f32 for small batches. Lanes run along K, so the weights are used as they lie. Four
// of their rows meet a few of X at a time, over a stretch that stays in the first-level cache.
#include "backends/cpu/vector/floats/floats.h"
#include "base/size.h"

enum {
    ROWS = TM_REGISTERS > 16 ? 30 : 24,
    COLUMNS = 4,
    PASS_ROWS = TM_REGISTERS > 16 ? 6 : 3,
    TURN = COLUMNS * TM_LANES
};
enum { STRETCH = (TM_REGISTERS > 16 ? 4 : 1) * TM_UNIT, NEAR_BYTES = 256 };

// A stretch of four weight rows, and how far the prefetching of later ones has come.
typedef struct pass {
    const uint8_t *w[COLUMNS];
    int64_t count, x_unit_stride;
    int64_t ahead, ahead_step; // from each of `w`, and its growth at each turn
} pass;

TM_INLINE void multiply(const pass *pass, int64_t at, int64_t count, const float *x,
                        tunemul_type type, tm_floats sums[][COLUMNS], int64_t rows) {
    tm_floats values[PASS_ROWS];
    TM_UNROLL for (int64_t row = 0; row < rows; row++) {
        values[row] = tm_load_floats(x + row * TM_FLOAT_ROW);
    }
    TM_UNROLL for (int c = 0; c < COLUMNS; c++) {
        const uint8_t *from = pass->w[c] + at * tm_float_bytes(type);
        const tm_floats weights = count >= TM_LANES ? tm_load_weights(from, type)
                                                    : tm_load_last_weights(from, type, count);
        TM_UNROLL for (int64_t row = 0; row < rows; row++) {
            sums[row][c] = tm_accumulate(sums[row][c], weights, values[row]);
        }
    }
}

// A pass that is `alone` on its weights waits for memory, and asks for every line: of f32 from
// afar, and of the others from near by. Passes that share them are short of instructions, and ask
// for one.
TM_INLINE void prefetch(const pass *pass, int column, int64_t at, tunemul_type type, bool alone) {
    const int64_t bytes = alone ? TURN * tm_float_bytes(type) : TM_CACHE_LINE;
    TM_UNROLL for (int64_t line = 0; line < bytes; line += TM_CACHE_LINE) {
        if (line == 0 || type == TUNEMUL_F32)
            __builtin_prefetch(pass->w[column] + pass->ahead + line, 0, 2);
        if (alone && type != TUNEMUL_F32)
            __builtin_prefetch(pass->w[column] + at * tm_float_bytes(type) + NEAR_BYTES + line);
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
    const int64_t unit_gap = pass.x_unit_stride / (int64_t)sizeof *x - TM_UNIT;
    int64_t at = 0;
    do {
        TM_UNROLL for (int i = 0; i < COLUMNS; i++) {
            prefetch(&pass, i, at, type, alone);
            multiply(&pass, at + TM_LANES * i, TM_LANES, x + TM_LANES * i, type, sums, rows);
        }
        at += TURN;
        pass.ahead += pass.ahead_step;
        x += TURN + (at % TM_UNIT == 0 ? unit_gap : 0);
    } while (at + TURN <= pass.count);
    TM_UNROLL for (int i = 0; i < rows * COLUMNS; i++) {
        kept[i / COLUMNS][i % COLUMNS] = sums[i / COLUMNS][i % COLUMNS];
    }
    shared->ahead = pass.ahead;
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
        (rows <= PASS_ROWS ? own->alone : own->sharing)(pass, x + row * TM_FLOAT_ROW, sums + row,
                                                        taken);
    }
    for (int64_t at = pass->count / TURN * TURN; at < pass->count; at += TM_LANES)
        for (int row = 0; row < rows; row++)
            multiply(pass, at, pass->count - at,
                     x + at / TM_UNIT * pass->x_unit_stride / (int64_t)sizeof *x + at % TM_UNIT +
                         row * TM_FLOAT_ROW,
                     own->type, sums + row, 1);
}

TM_INLINE void store_eight(const tm_floats first[COLUMNS], const tm_floats second[COLUMNS],
                           float *totals) {
    tm_floats sums[8];
    float eights[TM_LANES];
    TM_UNROLL for (int c = 0; c < 8; c++) sums[c] = c < COLUMNS ? first[c] : second[c - COLUMNS];
    tm_store_floats(eights, tm_sum_eights(sums, 1));
    TM_UNROLL for (int c = 0; c < TM_LANES; c++) {
        totals[c % 8] = c < 8 ? eights[c] : totals[c % 8] + eights[c];
    }
}

// Eight rows of W are read to their ends. But a short stretch of many rows of X meets the whole
// panel while it is in the cache.
static void dot(const passes *own, const tm_panel_rows *w, int64_t k, const char *x,
                int64_t x_unit_stride, int rows, float *totals) {
    const tunemul_type type = own->type;
    const int64_t ahead_step =
        tm_ceil_div(TURN * tm_float_bytes(type), tm_ceil_div(rows, PASS_ROWS));
    enum { WIDEST = TM_REGISTERS > 16 ? 2 * COLUMNS : TM_PANEL };
    const int width = (int)tm_min(rows <= 6 ? 2 * COLUMNS : TM_PANEL, WIDEST);
    for (int left = 0; left < TM_PANEL; left += width) {
        const int64_t ahead = left + width < TM_PANEL ? w->rows[width] - w->rows[0]
                                                      : w->ahead - (w->rows[left] - w->rows[0]);
        tm_floats sums[WIDEST / COLUMNS * ROWS][COLUMNS];
        memset(sums, 0, (size_t)(width * rows) * sizeof(tm_floats));
        for (int64_t first = 0; first < k; first += STRETCH) {
            const float *values = (const float *)(x + first / TM_UNIT * x_unit_stride);
            for (int column = 0; column < width; column += COLUMNS) {
                pass pass = {.count = tm_min(STRETCH, k - first),
                             .x_unit_stride = x_unit_stride,
                             .ahead = ahead,
                             .ahead_step = ahead_step};
                for (int c = 0; c < COLUMNS; c++)
                    pass.w[c] = w->rows[left + column + c] + first * tm_float_bytes(type);
                run_passes(own, &pass, values, sums + column / COLUMNS * rows, rows);
            }
        }
        for (int row = 0; row < rows; row++)
            for (int column = 0; column < width; column += 8)
                store_eight(sums[column / COLUMNS * rows + row],
                            sums[(column / COLUMNS + 1) * rows + row],
                            totals + row * TM_PANEL + left + column);
    }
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
        dot(&own, w, k, x, x_unit_stride, rows, totals);                                           \
    }                                                                                              \
    const tm_kernel TM_OWN(dot_##suffix) = {.name = "dot",                                         \
                                            .type = (type_id),                                     \
                                            .isa = TM_TARGET_ISA,                                  \
                                            .format = &tm_float_format,                            \
                                            .rows = ROWS,                                          \
                                            .columns = TM_PANEL,                                   \
                                            .small_batch = (usual_up_to),                          \
                                            .dot = dot_##suffix}

KERNEL(f16, TUNEMUL_F16, TM_EIGHTS > 1 ? 30 : 12);
KERNEL(bf16, TUNEMUL_BF16, TM_EIGHTS > 1 ? 22 : 12);
KERNEL(f32, TUNEMUL_F32, TM_EIGHTS > 1 ? 30 : 18);
