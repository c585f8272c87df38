#include "types/q8_0.h"

static void decode(const void *restrict blocks, int64_t count, float *restrict values) {
    for (const tm_q8_0 *block = blocks; count > 0; count--, block++, values += 32) {
        const float scale = tm_half_value(&block->scale);
        for (int j = 0; j < 32; j++) values[j] = (float)block->codes[j] * scale;
    }
}

const tm_type tm_type_q8_0 = {
    .id = TUNEMUL_Q8_0,
    .name = "q8_0",
    .block_values = 32,
    .block_bytes = sizeof(tm_q8_0),
    .decode = decode,
    .floats = {TM_HALF_FIELD(tm_q8_0, scale, -12)},
};
