// Activations rounded to bf16, two in a lane, then zeros up to a whole vector.
#include "kernels/matmul/floats/floats.h"

static void prepare(const float *x, int64_t count, void *unit) {
    uint16_t *out = unit;
    int64_t i = 0;
    for (; i + TM_VECTOR_VALUES <= count; i += TM_VECTOR_VALUES)
        tm_store(out + i, tm_round_to_bf16(x + i));
    if (i == count) return;
    float padded[TM_VECTOR_VALUES] = {0};
    memcpy(padded, x + i, (size_t)(count - i) * sizeof *x);
    tm_store(out + i, tm_round_to_bf16(padded));
}

const tm_format TM_X_FORMAT = {TM_X_ROW * sizeof(float), prepare};
