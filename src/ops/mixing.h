// The weighted sum of a few rows, such as a token's experts or its residual streams.
#pragma once

#include "kernels/elementwise.h"

enum { TM_MOST_MIXED_ROWS = 256 };

// Strides are in bytes.
typedef struct tm_mixing {
    const tm_op_kernels *kernels;
    int64_t count, length, stride, weight_stride;
    float scale; // of every weight
} tm_mixing;

// A row function, on the result, the first row and the first weight.
void tm_mix(const void *parameters, char *const *rows);
