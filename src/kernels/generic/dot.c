// Any type in portable C, for small batches: decodes a unit of a row and multiplies it in F32.
#include "base/size.h"
#include "kernels/generic/floats.h"

enum { ROWS = 4 };

static void dot(const tm_panel_rows *w, int64_t k, const void *x, int64_t x_unit_stride, int rows,
                float *totals) {
    for (int column = 0; column < TM_PANEL; column++) {
        float sums[ROWS][TM_FLOAT_STEP] = {0}; // apart, so that the compiler may use vectors
        for (int64_t first = 0; first < k; first += TM_UNIT) {
            const int64_t count = tm_min(TM_UNIT, k - first);
            const float *unit = (const float *)((const char *)x + first / TM_UNIT * x_unit_stride);
            float weights[TM_UNIT];
            tm_decode_row(w, column, first, count, weights);
            for (int64_t i = count; i % TM_FLOAT_STEP != 0; i++) weights[i] = 0;
            for (int64_t row = 0; row < rows; row++)
                for (int64_t i = 0; i < count; i += TM_FLOAT_STEP)
#pragma omp simd
                    for (int lane = 0; lane < TM_FLOAT_STEP; lane++)
                        sums[row][lane] += weights[i + lane] * unit[row * TM_FLOAT_ROW + i + lane];
        }
        for (int row = 0; row < rows; row++) {
            float total = 0;
            for (int lane = 0; lane < TM_FLOAT_STEP; lane++) total += sums[row][lane];
            totals[row * TM_PANEL + column] = total;
        }
    }
}

const tm_kernel tm_generic_dot = {
    .name = "dot",
    .type = TM_ANY_TYPE,
    .isa = TM_ISA_GENERIC,
    .format = &tm_float_format,
    .rows = ROWS,
    .columns = TM_PANEL,
    .small_batch = ROWS,
    .dot = dot,
};
