// The program that checks and times the CUDA backend. It needs no library but the toolkit's.
#pragma once

#include "devices/cuda/methods.h"

enum { MOST_ROUNDS = 999 };

// Each prints what it finds. TUNEMUL_INVALID if a result was wrong.
tunemul_status check_products(tm_gpu *gpu, bool quick);
tunemul_status measure_speed(tm_gpu *gpu, int64_t n, int64_t k, int64_t rounds);

// Dense, with seeded values. They need freeing whatever the status.
tunemul_status make_operands(const tm_type *type, int64_t m, int64_t n, int64_t k,
                             tunemul_product *product);
void free_operands(tunemul_product *product);
