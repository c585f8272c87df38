#include "types/type.h"

static void decode(const void *restrict blocks, int64_t count, float *restrict values) {
    for (int64_t i = 0; i < count; i++) values[i] = tm_half_value((const tm_half *)blocks + i);
}

const tm_type tm_type_f16 = {
    .id = TUNEMUL_F16,
    .name = "f16",
    .block_values = 1,
    .block_bytes = sizeof(tm_half),
    .decode = decode,
    .floats = {TM_HALF_FIELD(tm_half, bytes, -6)},
};
