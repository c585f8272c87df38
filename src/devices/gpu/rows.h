// Rows of W and X as the device holds them: dense, and padded with zeros.
#pragma once

#include "backends/product.h"
#include "devices/gpu/driver.h"

int64_t tm_gpu_padded_k(const tunemul_product *product);
int64_t tm_gpu_w_row_bytes(const tunemul_product *product);

// Whether each matrix's rows already lie that way, so that they can be sent from where they are.
bool tm_gpu_w_is_dense(const tunemul_product *product);
bool tm_gpu_x_is_dense(const tunemul_product *product);

// Each returns the rows: copied to `staging`, or in place if that is NULL, which needs dense ones.
const void *tm_gpu_w_rows(const tunemul_product *product, int64_t matrix, int64_t first,
                          int64_t count, char *staging);
const void *tm_gpu_x_rows(const tunemul_product *product, int64_t matrix, int64_t first,
                          int64_t count, char *staging);

// Copies rows of W, numbered through all its matrices.
void tm_gpu_copy_w_rows(const tunemul_product *product, int64_t first, int64_t count, char *dense);
