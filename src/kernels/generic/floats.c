#include "kernels/generic/floats.h"

static void prepare(const float *x, int64_t count, void *unit) {
    memcpy(unit, x, (size_t)count * sizeof *x);
    for (int64_t i = count; i % TM_FLOAT_STEP != 0; i++) ((float *)unit)[i] = 0;
}

const tm_format tm_float_format = {TM_FLOAT_ROW * sizeof(float), prepare};

bool tm_unpack_transposed(const tm_panel_rows *w, int columns, int64_t first, int64_t count,
                          float *panel) {
    const tm_type *type = w->type;
    if (tm_is_quantized(type)) return false;
    for (int column = 1; column < columns; column++)
        if (w->rows[column] - w->rows[column - 1] != type->block_bytes) return false;
    for (int64_t i = 0; i < count; i++)
        type->decode(w->rows[0] + (first + i) * w->block_stride, columns, panel + i * columns);
    return true;
}
