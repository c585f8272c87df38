// The order of sums32/products.h wherever a vector of sums is one row's.
#pragma once

#include "kernels/matmul.h"
#include "simd/vector.h"

enum { TM_JOINT_ROWS = 1 };

TM_INLINE void tm_store_steps(tm_ints first, tm_ints second, tm_ints (*steps)[2], size_t side) {
    steps[0][side] = first;
    steps[1][side] = second;
}

#define tm_column_lanes(columns, row) (columns)
#define tm_separate_row(joint, row, side) ((joint)[row][side])

TM_INLINE tm_floats tm_row_lanes(const float *first, size_t row_bytes, size_t row, size_t rows) {
    (void)rows;
    return tm_set_float(first[row * row_bytes / sizeof *first]);
}
