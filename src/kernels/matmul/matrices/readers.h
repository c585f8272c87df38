// What a type's file includes when it is compiled for AMX, as TM_READER_HEADER.
#pragma once

#include "kernels/matmul/matrices/panel.h"
#include "kernels/matmul/readers/fields.h"
#include "kernels/matmul/readers/tile.h"

void TM_OWN(unpack_levels)(const tm_reader *type, const tm_panel_rows *w, int64_t first,
                           int64_t count, tm_matrix_panel *out);

#define TM_READER(suffix, type_id, blocks, scaling, centre, largest, index)                        \
    static const tm_reader reader = {scaling, centre, largest, index, read_unit};                  \
    static void unpack(const tm_panel_rows *w, int64_t first, int64_t count, void *out) {          \
        TM_OWN(unpack_levels)(&reader, w, first, count, out);                                      \
    }                                                                                              \
    TM_MATRIX_KERNEL(suffix, type_id, unpack)
