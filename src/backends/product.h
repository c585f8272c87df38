// Checking a matmul, and finding its rows.
//
// Backends see the batch dimensions as a list of weight matrices, each with one list of activation
// rows: those of every X matrix that it is broadcast over.
#pragma once

#include "types/type.h"

// Checks everything but the pointers to the matrices.
tunemul_status tm_product_check(const tunemul_product *product);
tunemul_status tm_product_check_pointers(const tunemul_product *product);

static inline int64_t tm_product_matrices(const tunemul_product *product) {
    return product->w_batches[0] * product->w_batches[1];
}

// Activation rows for each weight matrix: the batch that decides which strategy is fastest.
static inline int64_t tm_product_rows(const tunemul_product *product) {
    return product->m * (product->batches[0] / product->w_batches[0]) *
           (product->batches[1] / product->w_batches[1]);
}

// In bytes. The second is in X or Y, by their strides.
int64_t tm_product_w_offset(const tunemul_product *product, int64_t matrix, int64_t column);
int64_t tm_product_row_offset(const tunemul_product *product, const tunemul_strides *strides,
                              int64_t matrix, int64_t row);

const uint8_t *tm_product_w(const tunemul_product *product, int64_t matrix, int64_t column);
const char *tm_product_x(const tunemul_product *product, int64_t matrix, int64_t row);
char *tm_product_y(const tunemul_product *product, int64_t matrix, int64_t row);

// Copies `count` items of `bytes` each that lie `stride` bytes apart.
void tm_gather(const void *first, int64_t stride, int64_t bytes, int64_t count, void *dense);
void tm_scatter_floats(const float *dense, int64_t count, char *first, int64_t stride);

// Decodes `count` weights whose blocks lie `stride` bytes apart.
void tm_read_weights(const tm_type *type, const uint8_t *first, int64_t stride, int64_t count,
                     float *values);
