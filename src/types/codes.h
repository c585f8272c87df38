// Bit fields that several types share. Each function yields the codes of 32 consecutive weights.
#pragma once

#include "types/type.h"

// Byte j holds code j in its low nibble and code j + 16 in its high one.
static inline void tm_split_nibbles(const uint8_t *restrict bytes, uint8_t *restrict codes) {
    for (int j = 0; j < 16; j++) {
        codes[j] = bytes[j] & 15;
        codes[j + 16] = bytes[j] >> 4;
    }
}

// Bit j of the 32 is the fifth bit of code j.
static inline void tm_add_fifth_bits(const uint8_t *restrict bits, uint8_t *restrict codes) {
    for (size_t byte = 0; byte < 4; byte++) {
        // Copies the byte eight times and keeps bit i of copy i; the sum carries it to the top.
        const uint64_t kept = (bits[byte] * 0x0101010101010101U) & 0x8040201008040201U;
        uint64_t eight;
        memcpy(&eight, codes + 8 * byte, sizeof eight);
        eight |= ((kept + 0x7f7f7f7f7f7f7f7fU) >> 3) & 0x1010101010101010U;
        memcpy(codes + 8 * byte, &eight, sizeof eight);
    }
}

// The unevenly spaced values that the codes of iq4_nl and iq4_xs stand for.
static const float tm_iq4_levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                        1,    13,   25,  38,  53,  69,  89,  113};

static inline void tm_look_up_nibbles(const uint8_t *restrict bytes, const float levels[16],
                                      float scale, float *restrict values) {
    for (int j = 0; j < 16; j++) {
        values[j] = scale * levels[bytes[j] & 15];
        values[j + 16] = scale * levels[bytes[j] >> 4];
    }
}

// The values of four-bit floats, doubled so that they are whole.
static const float tm_doubled_fp4_levels[16] = {0, 1,  2,  3,  4,  6,  8,  12,
                                                0, -1, -2, -3, -4, -6, -8, -12};

// Of an eight-bit float. Its low seven bits, in an f16's place, are 256 times too small.
static inline float tm_e4m3_magnitude(uint8_t bits) {
    return 256 * tm_half_value(&(tm_half){{(uint8_t)(bits << 7), (uint8_t)(bits >> 1 & 0x3f)}});
}
