#include "types/type.h"

static void decode(const void *restrict blocks, int64_t count, float *restrict values) {
    memcpy(values, blocks, (size_t)count * sizeof *values);
}

const tm_type tm_type_f32 = {
    .id = TUNEMUL_F32,
    .name = "f32",
    .block_values = 1,
    .block_bytes = sizeof(float),
    .decode = decode,
    .floats = {{.exponent_bits = 8, .fraction_bits = 23, .usual_exponent = -6}},
};
