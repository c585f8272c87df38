// Large batches on AMX, in bf16. That lets a unit's sums stay in the registers, where integer ones
// would have to come out for each scale. X is rounded, which errs less than 8 bits do. A quantized
// weight is decoded and kept as the sum of two bf16: with one, a block's weights would all err the
// same way, and against activations of one sign that adds up.
#include "backends/cpu/vector/floats/floats.h"
#include "backends/cpu/x86/matrices.h"
#include "base/size.h"
#include "types/list.h"

enum { SIDE = 16, ROWS = 2 * SIDE, COLUMNS = 2 * SIDE, STEP_VALUES = 2 * SIDE };

// A lane is two consecutive weights of one column.
typedef struct plane {
    tm_ints pairs[2][TM_UNIT / 2];
} plane;

// Each weight's first 16 bits, and what those leave.
static void split_row(const tm_panel_rows *w, int row, int64_t first, int64_t count,
                      uint16_t *leading, uint16_t *rest) {
    float parts[2][TM_UNIT];
    tm_decode_row(w, row, first, count, parts[0]);
    for (int64_t i = 0; i < count; i += TM_LANES) {
        const tm_floats whole = tm_load_floats(parts[0] + i);
        const tm_floats cut = tm_as_floats(tm_and(tm_as_ints(whole), tm_set32(-0x10000)));
        tm_store_floats(parts[0] + i, cut);
        tm_store_floats(parts[1] + i, tm_subf(whole, cut));
    }
    for (int64_t i = 0; i < count; i += STEP_VALUES) {
        tm_store(leading + i, tm_round_to_bf16(parts[0] + i));
        tm_store(rest + i, tm_round_to_bf16(parts[1] + i));
    }
}

static void transpose(uint16_t values[SIDE][TM_UNIT], int64_t count, tm_ints *pairs) {
    const uint8_t *rows[SIDE];
    for (int r = 0; r < SIDE; r++) rows[r] = (const uint8_t *)values[r];
    for (size_t pair = 0; pair < (size_t)tm_round_up(count, STEP_VALUES) / 2; pair += 4)
        tm_load_transposed(rows, 4 * pair, pairs + pair);
}

static void unpack_quantized(const tm_panel_rows *w, int64_t first, int64_t count, void *unpacked) {
    plane *out = unpacked;
    for (int side = 0; side < 2; side++) {
        uint16_t leading[SIDE][TM_UNIT], rest[SIDE][TM_UNIT];
        for (int r = 0; r < SIDE; r++)
            split_row(w, SIDE * side + r, first, count, leading[r], rest[r]);
        transpose(leading, count, out[0].pairs[side]);
        transpose(rest, count, out[1].pairs[side]);
    }
}

static void unpack_bf16(const tm_panel_rows *w, int64_t first, int64_t count, void *unpacked) {
    plane *out = unpacked;
    for (int side = 0; side < 2; side++) {
        uint16_t padded[SIDE][TM_UNIT] = {0};
        for (int r = 0; r < SIDE; r++)
            memcpy(padded[r], w->rows[SIDE * side + r] + 2 * first, 2 * (size_t)count);
        transpose(padded, count, out->pairs[side]);
    }
}

// Registers 0 to 3 hold the totals, 4 and 5 the two halves of X, and 6 and 7 the panel's sides.
static void multiply(const plane *w, int planes, const float *x, int64_t count, float *totals,
                     const tm_upcoming *upcoming) {
    const int64_t stride = COLUMNS * sizeof(float);
    const int64_t steps = tm_ceil_div(count, STEP_VALUES);
    const int64_t step_bytes = tm_round_up(tm_ceil_div(upcoming->bytes, steps), TM_CACHE_LINE);
    tm_load_matrix(0, totals, stride);
    tm_load_matrix(1, totals + SIDE, stride);
    tm_load_matrix(2, totals + SIDE * COLUMNS, stride);
    tm_load_matrix(3, totals + SIDE * COLUMNS + SIDE, stride);
    for (int64_t step = 0; step < steps; step++) {
        tm_load_matrix(4, x + SIDE * step, TM_X_ROW * sizeof *x);
        tm_load_matrix(5, x + SIDE * (TM_X_ROW + step), TM_X_ROW * sizeof *x);
        for (int i = 0; i < planes; i++) {
            tm_load_matrix(6, &w[i].pairs[0][SIDE * step], sizeof(tm_ints));
            tm_add_matrix_product(0, 4, 6);
            tm_add_matrix_product(2, 5, 6);
            tm_load_matrix(7, &w[i].pairs[1][SIDE * step], sizeof(tm_ints));
            tm_add_matrix_product(1, 4, 7);
            tm_add_matrix_product(3, 5, 7);
        }
        for (int64_t at = 0; at < step_bytes; at += TM_CACHE_LINE)
            __builtin_prefetch(upcoming->at + step * step_bytes + at, 0, 2);
    }
    tm_store_matrix(0, totals, stride);
    tm_store_matrix(1, totals + SIDE, stride);
    tm_store_matrix(2, totals + SIDE * COLUMNS, stride);
    tm_store_matrix(3, totals + SIDE * COLUMNS + SIDE, stride);
}

// Copying a batch's last rows costs less than giving the registers other shapes.
static void multiply_few(const plane *w, int planes, const float *x, int64_t count, size_t rows,
                         float *totals, const tm_upcoming *upcoming) {
    _Alignas(64) float own_x[ROWS][TM_X_ROW] = {0};
    _Alignas(64) float own_totals[ROWS][COLUMNS] = {0};
    memcpy(own_x, x, rows * sizeof own_x[0]);
    memcpy(own_totals, totals, rows * sizeof own_totals[0]);
    multiply(w, planes, (const float *)own_x, count, (float *)own_totals, upcoming);
    memcpy(totals, own_totals, rows * sizeof own_totals[0]);
}

// The thread may be a host's, whose own kernels set their shapes once and rely on them.
static void tile(int planes, const void *w, const void *x, int64_t count, int rows, float *totals,
                 const tm_upcoming *upcoming) {
    static const tm_matrix_shapes own = {.palette = 1,
                                         .row_bytes = {64, 64, 64, 64, 64, 64, 64, 64},
                                         .rows = {SIDE, SIDE, SIDE, SIDE, SIDE, SIDE, SIDE, SIDE}};
    tm_matrix_shapes found;
    tm_get_matrix_shapes(&found);
    const bool differs = memcmp(&found, &own, sizeof own) != 0;
    if (differs) tm_set_matrix_shapes(&own);
    if (rows == ROWS) multiply(w, planes, x, count, totals, upcoming);
    else multiply_few(w, planes, x, count, (size_t)rows, totals, upcoming);
    if (differs && found.palette != 0) tm_set_matrix_shapes(&found);
}

static void tile_bf16(const void *w, const void *x, int64_t count, int rows, float *totals,
                      const tm_upcoming *upcoming) {
    tile(1, w, x, count, rows, totals, upcoming);
}

static void tile_quantized(const void *w, const void *x, int64_t count, int rows, float *totals,
                           const tm_upcoming *upcoming) {
    tile(2, w, x, count, rows, totals, upcoming);
}

#define KERNEL(suffix, type_id, kind, planes)                                                      \
    const tm_kernel TM_OWN(tile_##suffix) = {.name = "tile",                                       \
                                             .type = TUNEMUL_##type_id,                            \
                                             .isa = TM_TARGET_ISA,                                 \
                                             .format = &TM_X_FORMAT,                               \
                                             .rows = ROWS,                                         \
                                             .columns = COLUMNS,                                   \
                                             .unpacked_bytes = (planes) * sizeof(plane),           \
                                             .only_if_tuned = true,                                \
                                             .unpack = unpack_##kind,                              \
                                             .tile = tile_##kind};

KERNEL(bf16, BF16, bf16, 1)
TM_GGML_TYPES(TM_SKIP_TYPE, KERNEL, TM_SKIP_TYPE, quantized, 2)
