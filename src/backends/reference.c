#include "backends/reference.h"

#include <math.h>

#include "base/size.h"

enum { ROW_GROUP = 16 };

static bool all_finite(const tunemul_product *product, int64_t matrix) {
    bool finite = true;
    for (int64_t row = 0; row < tm_product_rows(product); row++) {
        const char *y = tm_product_y(product, matrix, row);
        for (int64_t column = 0; column < product->n; column++)
            finite &= isfinite(*(const float *)(y + column * product->y_strides.element)) != 0;
    }
    return finite;
}

// One column's outputs for several rows, which share the decoding.
static void exact_outputs(const tunemul_product *product, const uint8_t *w, const char *const *x,
                          int64_t rows, double *outputs) {
    const tm_type *type = tm_type_find(product->type);
    const int64_t w_stride = product->w_strides.element, x_stride = product->x_strides.element;
    float weights[TM_MAX_BLOCK_VALUES];
    for (int64_t first = 0; first < product->k; first += TM_MAX_BLOCK_VALUES) {
        const int64_t count = tm_min(TM_MAX_BLOCK_VALUES, product->k - first);
        tm_read_weights(type, w + first / type->block_values * w_stride, w_stride, count, weights);
        for (int64_t i = 0; i < count; i++)
            for (int64_t row = 0; row < rows; row++)
                outputs[row] +=
                    (double)weights[i] * *(const float *)(x[row] + (first + i) * x_stride);
    }
}

double tm_relative_error(const tunemul_product *product, int64_t rows, int64_t columns) {
    const int64_t all_rows = tm_product_rows(product);
    rows = tm_min(rows, all_rows);
    columns = tm_min(columns, product->n);
    double error = 0, norm = 0;
    for (int64_t matrix = 0; matrix < tm_product_matrices(product); matrix++) {
        if (!all_finite(product, matrix)) return INFINITY;
        for (int64_t first = 0; first < rows; first += ROW_GROUP) {
            const int64_t count = tm_min(ROW_GROUP, rows - first);
            const char *x[ROW_GROUP], *y[ROW_GROUP];
            for (int64_t i = 0; i < count; i++) {
                x[i] = tm_product_x(product, matrix, tm_spread(first + i, rows, all_rows));
                y[i] = tm_product_y(product, matrix, tm_spread(first + i, rows, all_rows));
            }
            for (int64_t sample = 0; sample < columns; sample++) {
                const int64_t column = tm_spread(sample, columns, product->n);
                double exact[ROW_GROUP] = {0};
                exact_outputs(product, tm_product_w(product, matrix, column), x, count, exact);
                for (int64_t i = 0; i < count; i++) {
                    const double got = *(const float *)(y[i] + column * product->y_strides.element);
                    error += (got - exact[i]) * (got - exact[i]);
                    norm += exact[i] * exact[i];
                }
            }
        }
    }
    return error == 0 ? 0 : sqrt(error / norm);
}

double tm_error_limit(const tm_type *type) {
    if (tm_is_quantized(type)) return 2e-2;
    // A device may round X to the weights' precision, but to none below that of bf16.
    return fmax(1e-4, fmin(0x1p-7, ldexp(1, -type->floats[0].fraction_bits)));
}
