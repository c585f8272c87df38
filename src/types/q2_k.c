#include "types/q2_k.h"

static void decode(const void *restrict blocks, int64_t count, float *restrict values) {
    for (const tm_q2_k *block = blocks; count > 0; count--, block++, values += 256) {
        const float scale = tm_half_value(&block->scale);
        const float minimum_scale = tm_half_value(&block->minimum_scale);
        for (size_t group = 0; group < 16; group++) {
            const float step = scale * (float)(block->groups[group] & 15);
            const float minimum = minimum_scale * (float)(block->groups[group] >> 4);
            const uint8_t *pairs = &block->pairs[group / 8][group % 2 * 16];
            const size_t shift = group / 2 % 4 * 2;
            for (size_t j = 0; j < 16; j++)
                values[16 * group + j] = step * (float)(pairs[j] >> shift & 3) - minimum;
        }
    }
}

const tm_type tm_type_q2_k = {
    .id = TUNEMUL_Q2_K,
    .name = "q2_K",
    .block_values = 256,
    .block_bytes = sizeof(tm_q2_k),
    .decode = decode,
    .floats = {TM_HALF_FIELD(tm_q2_k, scale, -9), TM_HALF_FIELD(tm_q2_k, minimum_scale, -9)},
};
