// The IQ types store an index for each four or eight weights, into a book of their levels.
#pragma once

#include "types/type.h"

// An entry holds the numbers of its levels: the first four in its bytes' low nibbles and, but for
// iq3, four more in the high ones. A nibble's top bit is free, for the weight's sign.
#pragma GCC visibility push(hidden) // so that kernels address them directly
extern const uint32_t tm_iq1_codebook[2048];
extern const uint32_t tm_iq2_xxs_codebook[256], tm_iq2_xs_codebook[512], tm_iq2_s_codebook[1024];
extern const uint32_t tm_iq3_xxs_codebook[256], tm_iq3_s_codebook[512];
#pragma GCC visibility pop

// Each has the levels without that bit, then those with it. In iq1 it chooses which way all eight
// weights are shifted.
static const int8_t tm_iq1_levels[16] = {-7, 1, 9, [8] = -9, -1, 7};
static const int8_t tm_iq2_levels[16] = {8, 25, 43, [8] = -8, -25, -43};

// Where only seven signs are stored, the eighth makes the number of negative weights even.
static inline unsigned tm_complete_signs(unsigned seven) {
    return seven | (unsigned)__builtin_parity(seven) << 7;
}

static inline void tm_decode_entry(uint32_t entry, unsigned signs, const int8_t levels[16],
                                   float step, float *restrict values) {
    for (unsigned i = 0; i < 8; i++)
        values[i] =
            step * (float)levels[(entry >> (i % 4 * 8 + i / 4 * 4) & 7) | (signs >> i & 1) << 3];
}
