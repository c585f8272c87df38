#include "types/q4_1.h"

#include "types/codes.h"

static void decode(const void *restrict blocks, int64_t count, float *restrict values) {
    for (const tm_q4_1 *block = blocks; count > 0; count--, block++, values += 32) {
        const float scale = tm_half_value(&block->scale), minimum = tm_half_value(&block->minimum);
        uint8_t codes[32];
        tm_split_nibbles(block->nibbles, codes);
        for (int j = 0; j < 32; j++) values[j] = (float)codes[j] * scale + minimum;
    }
}

const tm_type tm_type_q4_1 = {
    .id = TUNEMUL_Q4_1,
    .name = "q4_1",
    .block_values = 32,
    .block_bytes = sizeof(tm_q4_1),
    .decode = decode,
    .floats = {TM_HALF_FIELD(tm_q4_1, scale, -8), TM_HALF_FIELD(tm_q4_1, minimum, -5)},
};
