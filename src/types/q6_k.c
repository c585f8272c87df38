#include "types/q6_k.h"

static void decode(const void *restrict blocks, int64_t count, float *restrict values) {
    for (const tm_q6_k *block = blocks; count > 0; count--, block++, values += 256) {
        const float scale = tm_half_value(&block->scale);
        for (size_t group = 0; group < 16; group++) {
            const size_t half = group / 8, run = group / 2 % 4, first = group % 2 * 16;
            const uint8_t *nibbles = &block->nibbles[half][run % 2][first];
            const uint8_t *pairs = &block->pairs[half][first];
            const float step = scale * (float)block->factors[group];
            for (size_t j = 0; j < 16; j++) {
                const int low = nibbles[j] >> (run / 2 * 4) & 15, high = pairs[j] >> (2 * run) & 3;
                values[16 * group + j] = step * (float)((low | high << 4) - 32);
            }
        }
    }
}

const tm_type tm_type_q6_k = {
    .id = TUNEMUL_Q6_K,
    .name = "q6_K",
    .block_values = 256,
    .block_bytes = sizeof(tm_q6_k),
    .decode = decode,
    .floats = {TM_HALF_FIELD(tm_q6_k, scale, -14)},
};
