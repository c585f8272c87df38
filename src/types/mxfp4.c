#include "types/mxfp4.h"

#include "types/codes.h"

// Levels are doubled and the scale halved, so that exponent 255 still has a finite scale.
static float halved_scale(uint32_t exponent) {
    return tm_float_from_bits(exponent < 2 ? 0x200000U << exponent : (exponent - 1) << 23);
}

static void decode(const void *restrict blocks, int64_t count, float *restrict values) {
    for (const tm_mxfp4 *block = blocks; count > 0; count--, block++, values += 32) {
        tm_look_up_nibbles(block->nibbles, tm_doubled_fp4_levels, halved_scale(block->exponent),
                           values);
    }
}

const tm_type tm_type_mxfp4 = {
    .id = TUNEMUL_MXFP4,
    .name = "mxfp4",
    .block_values = 32,
    .block_bytes = sizeof(tm_mxfp4),
    .decode = decode,
    .floats = {{.offset = offsetof(tm_mxfp4, exponent), .exponent_bits = 8, .usual_exponent = -7}},
};
