#include "types/iq4_nl.h"

#include "types/codes.h"

static void decode(const void *restrict blocks, int64_t count, float *restrict values) {
    for (const tm_iq4_nl *block = blocks; count > 0; count--, block++, values += 32) {
        tm_look_up_nibbles(block->nibbles, tm_iq4_levels, tm_half_value(&block->scale), values);
    }
}

const tm_type tm_type_iq4_nl = {
    .id = TUNEMUL_IQ4_NL,
    .name = "iq4_nl",
    .block_values = 32,
    .block_bytes = sizeof(tm_iq4_nl),
    .decode = decode,
    .floats = {TM_HALF_FIELD(tm_iq4_nl, scale, -12)},
};
