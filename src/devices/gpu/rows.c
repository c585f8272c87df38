#include "devices/gpu/rows.h"

#include "base/size.h"

int64_t tm_gpu_padded_k(const tunemul_product *product) {
    return tm_round_up(product->k, TM_GPU_ROW_MULTIPLE);
}

int64_t tm_gpu_w_row_bytes(const tunemul_product *product) {
    return tm_row_bytes(tm_type_find(product->type), tm_gpu_padded_k(product));
}

bool tm_gpu_w_is_dense(const tunemul_product *product) {
    return product->k == tm_gpu_padded_k(product) &&
           product->w_strides.element == tunemul_block_bytes(product->type) &&
           (product->n == 1 || product->w_strides.row == tm_gpu_w_row_bytes(product));
}

bool tm_gpu_x_is_dense(const tunemul_product *product) {
    return product->k == tm_gpu_padded_k(product) && product->x_strides.element == sizeof(float) &&
           tm_product_rows(product) == product->m &&
           (product->m == 1 || product->x_strides.row == tm_mul(product->k, sizeof(float)));
}

static void copy_row(const void *first, int64_t stride, int64_t item_bytes, int64_t items,
                     char *row, int64_t row_bytes) {
    tm_gather(first, stride, item_bytes, items, row);
    memset(row + items * item_bytes, 0, (size_t)(row_bytes - items * item_bytes));
}

void tm_gpu_copy_w_rows(const tunemul_product *product, int64_t first, int64_t count, char *dense) {
    const tm_type *type = tm_type_find(product->type);
    const int64_t bytes = tm_gpu_w_row_bytes(product);
    for (int64_t row = first; row < first + count; row++, dense += bytes)
        copy_row(tm_product_w(product, row / product->n, row % product->n),
                 product->w_strides.element, type->block_bytes, product->k / type->block_values,
                 dense, bytes);
}

const void *tm_gpu_w_rows(const tunemul_product *product, int64_t matrix, int64_t first,
                          int64_t count, char *staging) {
    const void *rows = tm_product_w(product, matrix, first);
    if (!staging) return rows;
    if (tm_gpu_w_is_dense(product))
        return memcpy(staging, rows, (size_t)(count * tm_gpu_w_row_bytes(product)));
    tm_gpu_copy_w_rows(product, matrix * product->n + first, count, staging);
    return staging;
}

const void *tm_gpu_x_rows(const tunemul_product *product, int64_t matrix, int64_t first,
                          int64_t count, char *staging) {
    if (!staging) return tm_product_x(product, matrix, first);
    const int64_t bytes = tm_gpu_padded_k(product) * (int64_t)sizeof(float);
    for (int64_t row = 0; row < count; row++)
        copy_row(tm_product_x(product, matrix, first + row), product->x_strides.element,
                 sizeof(float), product->k, staging + row * bytes, bytes);
    return staging;
}
