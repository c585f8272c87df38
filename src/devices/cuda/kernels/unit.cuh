// What a decoder gives, and the bit fields that several types share.
#pragma once

#include "devices/cuda/kernels/tiles.cuh"

// 32 weights. Those of half h are scales[h] * (code - bias) + minimums[h], and codes are signed
// bytes.
struct unit {
    uint32_t codes[8];
    float scales[2], minimums[2];
};

// FINE_STEPS is for the types whose CPU kernels give every four activations a step of their own,
// which more than halves the error beside outliers. It rules out a bias and the other two.
enum { ONE_SCALE = 0, TWO_SCALES = 1, MINIMUMS = 2, FINE_STEPS = 4 };

// A format adds `decode`, for one of a block's units. It sets the second scale and minimum only
// with TWO_SCALES, and minimums only with MINIMUMS.
template <typename Block, int Units, int Bias, int Features> struct format {
    using block = Block;
    static constexpr int units = Units, bias = Bias;
    static constexpr int scales = Features & TWO_SCALES ? 2 : 1;
    static constexpr bool has_minimums = Features & MINIMUMS,
                          has_fine_steps = Features & FINE_STEPS;
};

#define TM_AT(member) offsetof(block, member)

constexpr uint32_t each_byte = 0x01010101;

// From each byte, `Bits` bits that start at bit `first`.
template <int Bits> TM_DEVICE uint32_t bit_fields(uint32_t word, int first) {
    return word >> first & ((1 << Bits) - 1) * each_byte;
}

// Byte j of the first four words holds codes j and j + 16.
TM_DEVICE void split_nibbles(uint32_t codes[8]) {
    TM_UNROLL for (int i = 0; i < 4; i++) {
        codes[i + 4] = bit_fields<4>(codes[i], 4);
        codes[i] = bit_fields<4>(codes[i], 0);
    }
}

// Bit j is the fifth bit of code j. The product has four copies of a nibble, seven bits apart.
TM_DEVICE void add_fifth_bits(uint32_t bits, uint32_t codes[8]) {
    TM_UNROLL for (int i = 0; i < 8; i++) {
        codes[i] |= (bits >> 4 * i & 15) * 0x02040810 & 16 * each_byte;
    }
}

TM_DEVICE uint32_t four_bytes(int a, int b, int c, int d) {
    return uint32_t(a & 255) | uint32_t(b & 255) << 8 | uint32_t(c & 255) << 16 |
           uint32_t(d & 255) << 24;
}

// For the four low nibbles. A permutation picks among eight bytes, so the top bits need another.
TM_DEVICE uint32_t look_up(uint4 levels, uint32_t nibbles) {
    return __byte_perm(__byte_perm(levels.x, levels.y, nibbles & 0x7777),
                       __byte_perm(levels.z, levels.w, nibbles & 0x7777),
                       0x3210 | (nibbles & 0x8888) >> 1);
}

// As split_nibbles, for codes that stand for one of 16 signed bytes.
TM_DEVICE void look_up_nibbles(uint4 levels, uint32_t codes[8]) {
    TM_UNROLL for (int i = 0; i < 4; i++) {
        const uint32_t first = look_up(levels, codes[i]), second = look_up(levels, codes[i] >> 16);
        codes[i] = __byte_perm(first, second, 0x6420);
        codes[i + 4] = __byte_perm(first, second, 0x7531);
    }
}

TM_DEVICE uint4 iq4_levels() {
    return {four_bytes(-127, -104, -83, -65), four_bytes(-49, -35, -22, -10),
            four_bytes(1, 13, 25, 38), four_bytes(53, 69, 89, 113)};
}
