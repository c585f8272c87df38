#include "types/q3_k.h"

static void decode(const void *restrict blocks, int64_t count, float *restrict values) {
    for (const tm_q3_k *block = blocks; count > 0; count--, block++, values += 256) {
        const float scale = tm_half_value(&block->scale);
        for (size_t group = 0; group < 16; group++) {
            const int low = block->factor_lows[group % 8] >> (group / 8 * 4) & 15;
            const int high = block->factor_highs[group % 4] >> (group / 4 * 2) & 3;
            const float step = scale * (float)((low | high << 4) - 32);
            const uint8_t *pairs = &block->pairs[group / 8][group % 2 * 16];
            const uint8_t *thirds = &block->third_bits[group % 2 * 16];
            const size_t run = group / 2;
            for (size_t j = 0; j < 16; j++) {
                const int code = (pairs[j] >> (run % 4 * 2) & 3) | (thirds[j] >> run & 1) << 2;
                values[16 * group + j] = step * (float)(code - 4);
            }
        }
    }
}

const tm_type tm_type_q3_k = {
    .id = TUNEMUL_Q3_K,
    .name = "q3_K",
    .block_values = 256,
    .block_bytes = sizeof(tm_q3_k),
    .decode = decode,
    .floats = {TM_HALF_FIELD(tm_q3_k, scale, -11)},
};
