#include "types/q5_k.h"

static void decode(const void *restrict blocks, int64_t count, float *restrict values) {
    for (const tm_q5_k *block = blocks; count > 0; count--, block++, values += 256) {
        for (size_t group = 0; group < 8; group++) {
            float step, minimum;
            tm_k_group(&block->scales, group, &step, &minimum);
            for (size_t j = 0; j < 32; j++) {
                const int low = block->nibbles[group / 2][j] >> (group % 2 * 4) & 15;
                const int code = low | (block->fifth_bits[j] >> group & 1) << 4;
                values[32 * group + j] = step * (float)code - minimum;
            }
        }
    }
}

const tm_type tm_type_q5_k = {
    .id = TUNEMUL_Q5_K,
    .name = "q5_K",
    .block_values = 256,
    .block_bytes = sizeof(tm_q5_k),
    .decode = decode,
    .floats = {TM_HALF_FIELD(tm_q5_k, scales.scale, -14),
               TM_HALF_FIELD(tm_q5_k, scales.minimum_scale, -10)},
};
