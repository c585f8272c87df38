// The upper half of an f32.
#include "types/type.h"

static void decode(const void *restrict blocks, int64_t count, float *restrict values) {
    for (int64_t i = 0; i < count; i++)
        values[i] = tm_float_from_bits((uint32_t)tm_load_u16((const char *)blocks + 2 * i) << 16);
}

const tm_type tm_type_bf16 = {
    .id = TUNEMUL_BF16,
    .name = "bf16",
    .block_values = 1,
    .block_bytes = 2,
    .decode = decode,
    .floats = {{.exponent_bits = 8, .fraction_bits = 7, .usual_exponent = -6}},
};
