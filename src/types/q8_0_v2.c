#include "types/q8_0_v2.h"

static void decode(const void *restrict blocks, int64_t count, float *restrict values) {
    for (const tm_q8_0_v2 *block = blocks; count > 0; count--, block++, values += 32) {
        const float scale = tm_single_value(&block->scale);
        for (int j = 0; j < 32; j++) values[j] = (float)block->codes[j] * scale;
    }
}

const tm_type tm_type_q8_0_v2 = {
    .id = TUNEMUL_Q8_0_V2,
    .name = "q8_0_v2",
    .block_values = 32,
    .block_bytes = sizeof(tm_q8_0_v2),
    .decode = decode,
    .floats = {TM_SINGLE_FIELD(tm_q8_0_v2, scale, -12)},
};
