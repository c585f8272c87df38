// Finding a matmul's rows, and reading them.
#include "backends/product.h"

#include "base/size.h"

int64_t tm_product_w_offset(const tunemul_product *product, int64_t matrix, int64_t column) {
    const tunemul_strides *strides = &product->w_strides;
    if (matrix < product->w_batches[0]) // spares the divisions
        return matrix * strides->batch[0] + column * strides->row;
    return matrix % product->w_batches[0] * strides->batch[0] +
           matrix / product->w_batches[0] * strides->batch[1] + column * strides->row;
}

const uint8_t *tm_product_w(const tunemul_product *product, int64_t matrix, int64_t column) {
    return (const uint8_t *)product->w + tm_product_w_offset(product, matrix, column);
}

int64_t tm_product_row_offset(const tunemul_product *product, const tunemul_strides *strides,
                              int64_t matrix, int64_t row) {
    const int64_t *w_batches = product->w_batches;
    // These spare the divisions.
    if (matrix == 0 && row < product->m) return row * strides->row;
    if (matrix < w_batches[0] && row < product->m && w_batches[0] == product->batches[0])
        return matrix * strides->batch[0] + row * strides->row;
    const int64_t shared[2] = {product->batches[0] / w_batches[0],
                               product->batches[1] / w_batches[1]};
    const int64_t member = row / product->m;
    return (matrix % w_batches[0] * shared[0] + member % shared[0]) * strides->batch[0] +
           (matrix / w_batches[0] * shared[1] + member / shared[0]) * strides->batch[1] +
           row % product->m * strides->row;
}

const char *tm_product_x(const tunemul_product *product, int64_t matrix, int64_t row) {
    return (const char *)product->x +
           tm_product_row_offset(product, &product->x_strides, matrix, row);
}

char *tm_product_y(const tunemul_product *product, int64_t matrix, int64_t row) {
    return (char *)product->y + tm_product_row_offset(product, &product->y_strides, matrix, row);
}

static inline void gather(const char *first, int64_t stride, int64_t bytes, int64_t count,
                          char *dense) {
    for (int64_t i = 0; i < count; i++)
        memcpy(dense + i * bytes, first + i * stride, (size_t)bytes);
}

void tm_gather(const void *first, int64_t stride, int64_t bytes, int64_t count, void *dense) {
    // Constant sizes turn the copies into single moves.
    if (stride == bytes) memcpy(dense, first, (size_t)(count * bytes));
    else if (bytes == 4) gather(first, stride, 4, count, dense);
    else if (bytes == 2) gather(first, stride, 2, count, dense);
    else gather(first, stride, bytes, count, dense);
}

void tm_scatter_floats(const float *dense, int64_t count, char *first, int64_t stride) {
    if (stride == sizeof(float)) memcpy(first, dense, (size_t)count * sizeof(float));
    else
        for (int64_t i = 0; i < count; i++) memcpy(first + i * stride, dense + i, sizeof(float));
}

void tm_read_weights(const tm_type *type, const uint8_t *first, int64_t stride, int64_t count,
                     float *values) {
    const int64_t blocks = count / type->block_values;
    if (stride == type->block_bytes) {
        type->decode(first, blocks, values);
        return;
    }
    uint8_t dense[4 * TM_MAX_BLOCK_BYTES];
    const int64_t step = (int64_t)sizeof dense / type->block_bytes;
    for (int64_t block = 0; block < blocks; block += step) {
        const int64_t taken = tm_min(step, blocks - block);
        tm_gather(first + block * stride, stride, type->block_bytes, taken, dense);
        type->decode(dense, taken, values + block * type->block_values);
    }
}
