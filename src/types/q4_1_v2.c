#include "types/q4_1_v2.h"

#include "types/codes.h"

static void decode(const void *restrict blocks, int64_t count, float *restrict values) {
    for (const tm_q4_1_v2 *block = blocks; count > 0; count--, block++, values += 32) {
        const float scale = tm_single_value(&block->scale),
                    minimum = tm_single_value(&block->minimum);
        uint8_t codes[32];
        tm_split_nibbles(block->nibbles, codes);
        for (int j = 0; j < 32; j++) values[j] = (float)codes[j] * scale + minimum;
    }
}

const tm_type tm_type_q4_1_v2 = {
    .id = TUNEMUL_Q4_1_V2,
    .name = "q4_1_v2",
    .block_values = 32,
    .block_bytes = sizeof(tm_q4_1_v2),
    .decode = decode,
    .floats = {TM_SINGLE_FIELD(tm_q4_1_v2, scale, -8), TM_SINGLE_FIELD(tm_q4_1_v2, minimum, -5)},
};
