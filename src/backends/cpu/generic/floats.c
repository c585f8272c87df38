#include "backends/cpu/generic/floats.h"

static void prepare(const float *x, int64_t count, void *unit) {
    memcpy(unit, x, (size_t)count * sizeof *x);
    for (int64_t i = count; i % TM_FLOAT_STEP != 0; i++) ((float *)unit)[i] = 0;
}

const tm_format tm_float_format = {TM_FLOAT_ROW * sizeof(float), prepare};

bool tm_unpack_transposed(const tm_panel_rows *w, int64_t first, int64_t count, void *unpacked) {
    const tm_type *type = w->type;
    if (tm_is_quantized(type)) return false;
    for (int column = 1; column < TM_PANEL; column++)
        if (w->rows[column] - w->rows[column - 1] != type->block_bytes) return false;
    tm_float_panel *panel = unpacked;
    for (int64_t i = 0; i < count; i++)
        type->decode(w->rows[0] + (first + i) * w->block_stride, TM_PANEL, panel->values[i]);
    return true;
}

void tm_unpack_floats(const tm_panel_rows *w, int64_t first, int64_t count, void *unpacked) {
    if (tm_unpack_transposed(w, first, count, unpacked)) return;
    tm_float_panel *panel = unpacked;
    for (int column = 0; column < TM_PANEL; column++) {
        float values[TM_UNIT];
        tm_decode_row(w, column, first, count, values);
        for (int64_t i = 0; i < count; i++) panel->values[i][column] = values[i];
    }
}
