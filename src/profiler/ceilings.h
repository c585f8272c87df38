// Short runs at the limits of the machine, to set a matmul's speed against.
#pragma once

#include "backends/run.h"

// Bytes a second that the team reads from memory that is not in the cache.
double tm_read_rate(const tm_threads *threads, const void *memory, int64_t bytes);

// Operations a second, two for each multiply-add, of the instructions that our kernels are built
// on for this type: 8-bit multiplies with their adds, or fused ones of floats. NaN for portable C.
double tm_arithmetic_rate(const tm_threads *threads, tm_isa isa, const tm_type *type);
