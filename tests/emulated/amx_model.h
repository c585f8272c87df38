// A model in plain C of the AMX instructions that simd/amx.h uses, after Intel's manual. It
// ends the program where the hardware would fault.
#pragma once

#include <stdint.h>

struct tm_matrix_shapes;

void tm_get_matrix_shapes(struct tm_matrix_shapes *shapes);
void tm_set_matrix_shapes(const struct tm_matrix_shapes *shapes);
void tm_load_matrix(int matrix, const void *from, int64_t stride);
void tm_store_matrix(int matrix, void *to, int64_t stride);
void tm_add_matrix_product(int sums, int x, int w);
