#include "types/iq4_xs.h"

#include "types/codes.h"

static void decode(const void *restrict blocks, int64_t count, float *restrict values) {
    for (const tm_iq4_xs *block = blocks; count > 0; count--, block++, values += 256) {
        const float scale = tm_half_value(&block->scale);
        for (size_t group = 0; group < 8; group++) {
            const int low = block->factor_lows[group / 2] >> (group % 2 * 4) & 15;
            const int high = block->factor_highs[group / 4] >> (group % 4 * 2) & 3;
            tm_look_up_nibbles(block->nibbles[group], tm_iq4_levels,
                               scale * (float)((low | high << 4) - 32), values + 32 * group);
        }
    }
}

const tm_type tm_type_iq4_xs = {
    .id = TUNEMUL_IQ4_XS,
    .name = "iq4_xs",
    .block_values = 256,
    .block_bytes = sizeof(tm_iq4_xs),
    .decode = decode,
    .floats = {TM_HALF_FIELD(tm_iq4_xs, scale, -14)},
};
