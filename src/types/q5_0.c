#include "types/codes.h"

// 32 weights, each (code - 16) * scale.
typedef struct q5_0 {
    tm_half scale;
    uint8_t fifth_bits[4];
    uint8_t nibbles[16];
} q5_0;

static void decode(const void *restrict blocks, int64_t count, float *restrict values) {
    for (const q5_0 *block = blocks; count > 0; count--, block++, values += 32) {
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
    .block_bytes = sizeof(q5_0),
    .decode = decode,
    .floats = {TM_HALF_FIELD(q5_0, scale, -9)},
};
