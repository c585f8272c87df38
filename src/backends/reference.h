// Checking a matmul's result against double precision.
#pragma once

#include "backends/product.h"

// Of `taken` places spread evenly from the first to the last of `total`.
static inline int64_t tm_spread(int64_t index, int64_t taken, int64_t total) {
    return taken > 1 ? index * (total - 1) / (taken - 1) : 0;
}

// |Y - R| / |R| over up to `rows` x `columns` outputs of each weight matrix, spread evenly from
// the first to the last. R comes from the decoded weights. Infinite if any output at all is not
// finite.
double tm_relative_error(const tunemul_product *product, int64_t rows, int64_t columns);

// The most that a correct strategy errs on Gaussian activations, with room for a small sample's
// scatter. It allows quantizing them to 8 bits for quantized weights, and to the weights' own
// precision for 16-bit ones.
double tm_error_limit(const tm_type *type);
