// Copying rows, for the rules that move data.
#pragma once

#include "graph/builder.h"

// The parameters of tm_copy_row, whose rows are the copy and the original.
typedef struct tm_row_copy {
    int64_t length;
    gg_from_float *convert; // NULL if the types are the same
    int64_t block_values, block_bytes, to_stride, from_stride;
} tm_row_copy;

// For rows as long as those of `from`. False if we cannot copy between these types and strides.
bool tm_plan_row_copy(const tm_builder *builder, const gg_tensor *to, const gg_tensor *from,
                      tm_row_copy *copy);
tm_row_function tm_copy_row;

// Copies each row of `from` to those of `rows`, which lie in `to`.
bool tm_add_copy(tm_builder *builder, const gg_tensor *to, tm_operand rows, const gg_tensor *from);
