// The layouts of kernels that multiply in F32.
#pragma once

#include "kernels/matmul.h"

// The values as they are, then zeros up to a multiple of TM_FLOAT_STEP. A cache line of padding
// keeps the rows of a tile out of each other's cache sets.
enum { TM_FLOAT_STEP = 16, TM_FLOAT_ROW = TM_UNIT + 16 };
extern const tm_format tm_float_format;

// Decodes a unit of a panel to [value][column], if the weights are a transposed view, whose columns
// are consecutive. Otherwise false.
bool tm_unpack_transposed(const tm_panel_rows *w, int columns, int64_t first, int64_t count,
                          float *panel);

static inline void tm_decode_row(const tm_panel_rows *w, int row, int64_t first, int64_t count,
                                 float *values) {
    tm_read_weights(w->type, w->rows[row] + first / w->type->block_values * w->block_stride,
                    w->block_stride, count, values);
}
