#include "types/q5_0.h"

#include "types/codes.h"

static void decode(const void *restrict blocks, int64_t count, float *restrict values) {
    for (const tm_q5_0 *block = blocks; count > 0; count--, block++, values += 32) {
        const float scale = tm_half_value(&block->scale);
        uint8_t codes[32];
        tm_split_nibbles(block->nibbles, codes);
        tm_add_fifth_bits(block->fifth_bits, codes);
        for (int j = 0; j < 32; j++) values[j] = (float)(codes[j] - 16) * scale;
    }
}

const tm_type tm_type_q5_0 = {
    .id = TUNEMUL_Q5_0,
    .name = "q5_0",
    .block_values = 32,
    .block_bytes = sizeof(tm_q5_0),
    .decode = decode,
    .floats = {TM_HALF_FIELD(tm_q5_0, scale, -9)},
};
