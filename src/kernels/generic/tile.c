// Any type and any strides in portable C, for large batches.
#include "kernels/generic/floats.h"

enum { ROWS = 2 }; // their 32 sums fit in the vector registers of any CPU

static void unpack(const tm_panel_rows *w, int64_t first, int64_t count, void *unpacked) {
    if (tm_unpack_transposed(w, TM_PANEL, first, count, unpacked)) return;
    float(*panel)[TM_PANEL] = unpacked;
    for (int column = 0; column < TM_PANEL; column++) {
        float values[TM_UNIT];
        tm_decode_row(w, column, first, count, values);
        for (int64_t i = 0; i < count; i++) panel[i][column] = values[i];
    }
}

TM_INLINE void tile_rows(const float (*panel)[TM_PANEL], const float *x, int64_t count,
                         float *totals, int64_t rows) {
    float sums[ROWS][TM_PANEL] = {0};
    for (int64_t i = 0; i < count; i++) {
        TM_UNROLL for (int64_t row = 0; row < rows; row++) {
#pragma omp simd
            for (int column = 0; column < TM_PANEL; column++)
                sums[row][column] += x[row * TM_FLOAT_ROW + i] * panel[i][column];
        }
    }
    for (int64_t row = 0; row < rows; row++)
        for (int column = 0; column < TM_PANEL; column++)
            totals[row * TM_PANEL + column] += sums[row][column];
}

static void tile(const void *unpacked, const void *x, int64_t count, int rows, float *totals,
                 const tm_upcoming *upcoming) {
    (void)upcoming; // portable C computes too slowly to wait for memory
    if (rows == ROWS) tile_rows(unpacked, x, count, totals, ROWS);
    else tile_rows(unpacked, x, count, totals, 1);
}

const tm_kernel tm_generic_tile = {
    .name = "tile",
    .type = TM_ANY_TYPE,
    .isa = TM_ISA_GENERIC,
    .strided = true,
    .format = &tm_float_format,
    .rows = ROWS,
    .columns = TM_PANEL,
    .small_batch = 64,
    .unpacked_bytes = sizeof(float[TM_UNIT][TM_PANEL]),
    .unpack = unpack,
    .tile = tile,
};
