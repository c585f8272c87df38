// f16 and f32 for small batches: several weight rows at once share each load of activations.
#include "backends/cpu/x86/avx2_floats.h"
#include "base/size.h"

enum { ROWS = 4, MOST_COLUMNS = 4 };

TM_INLINE void multiply(const __m256 *w, const float *x, __m256 sums[][MOST_COLUMNS], int columns,
                        int64_t rows) {
    TM_UNROLL for (int64_t row = 0; row < rows; row++) {
        __m256 values = _mm256_load_ps(x + row * TM_FLOAT_ROW);
        TM_PIN(values);
        TM_UNROLL for (int c = 0; c < columns; c++) {
            sums[row][c] = _mm256_fmadd_ps(w[c], values, sums[row][c]);
        }
    }
}

TM_INLINE void dot_columns(const uint8_t *const *w, int64_t k, const char *x, int64_t x_unit_stride,
                           float *totals, int64_t bytes, int columns, int rows) {
    __m256 sums[ROWS][MOST_COLUMNS] = {0}, weights[MOST_COLUMNS];
    const int64_t line = TM_CACHE_LINE / bytes;
    const int64_t ahead = columns * (w[1] - w[0]); // the same place in the next rows
    for (int64_t first = 0; first < k; first += TM_UNIT, x += x_unit_stride) {
        const float *values = (const float *)x - first;
        const int64_t end = tm_min(first + TM_UNIT, k);
        int64_t i = first;
        for (; i + line <= end; i += line) {
            TM_UNROLL for (int c = 0; c < columns; c++) {
                __builtin_prefetch(w[c] + i * bytes + ahead, 0, 2);
            }
            TM_UNROLL for (int64_t j = 0; j < line; j += 8) {
                TM_UNROLL for (int c = 0; c < columns; c++) {
                    weights[c] = tm_load_floats(w[c] + (i + j) * bytes, bytes);
                }
                multiply(weights, values + i + j, sums, columns, rows);
            }
        }
        for (; i < end; i += 8) {
            TM_UNROLL for (int c = 0; c < columns; c++) {
                weights[c] = end - i >= 8 ? tm_load_floats(w[c] + i * bytes, bytes)
                                          : tm_load_last_floats(w[c] + i * bytes, bytes, end - i);
            }
            multiply(weights, values + i, sums, columns, rows);
        }
    }
    TM_UNROLL for (int row = 0; row < rows; row++) {
        TM_UNROLL for (int c = 0; c < columns; c++) {
            totals[row * TM_PANEL + c] = tm_sum_lanes(sums[row][c]);
        }
    }
}

TM_INLINE void dot_rows(const tm_panel_rows *w, int64_t k, const char *x, int64_t x_unit_stride,
                        float *totals, int64_t bytes, int rows) {
    const int columns = rows <= 2 ? MOST_COLUMNS : 2; // what the registers hold
    for (int column = 0; column < TM_PANEL; column += columns)
        dot_columns(w->rows + column, k, x, x_unit_stride, totals + column, bytes, columns, rows);
}

static void dot_f16(const tm_panel_rows *w, int64_t k, const void *x, int64_t x_unit_stride,
                    int rows, float *totals) {
    TM_WITH_ROWS(rows, ROWS, dot_rows, w, k, x, x_unit_stride, totals, 2);
}

static void dot_f32(const tm_panel_rows *w, int64_t k, const void *x, int64_t x_unit_stride,
                    int rows, float *totals) {
    TM_WITH_ROWS(rows, ROWS, dot_rows, w, k, x, x_unit_stride, totals, 4);
}

#define KERNEL(type_id, function)                                                                  \
    {                                                                                              \
        .name = "avx2-dot", .type = (type_id), .isa = TM_ISA_AVX2, .format = &tm_float_format,     \
        .rows = ROWS, .dot = (function)                                                            \
    }

const tm_kernel tm_avx2_dot_f16 = KERNEL(TUNEMUL_F16, dot_f16);
const tm_kernel tm_avx2_dot_f32 = KERNEL(TUNEMUL_F32, dot_f32);
