#include <math.h>

#include "types/codes.h"

// A sign, four bits of exponent and three of fraction. With all seven set it is a NaN, and there is
// no infinity.
static void decode(const void *restrict blocks, int64_t count, float *restrict values) {
    const uint8_t *bytes = blocks;
    for (int64_t i = 0; i < count; i++) {
        const float magnitude = (bytes[i] & 0x7f) == 0x7f ? NAN : tm_e4m3_magnitude(bytes[i]);
        values[i] = bytes[i] >> 7 ? -magnitude : magnitude;
    }
}

const tm_type tm_type_f8_e4m3 = {
    .id = TUNEMUL_F8_E4M3,
    .name = "f8_e4m3",
    .block_values = 1,
    .block_bytes = 1,
    .decode = decode,
    .floats = {{.exponent_bits = 4, .fraction_bits = 3, .usual_exponent = -6}},
};
