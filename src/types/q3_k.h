#pragma once

#include "types/type.h"

// 16 groups of 16 weights, each scale * (factor - 32) * (code - 4).
typedef struct tm_q3_k {
    uint8_t third_bits[32];  // bit i of byte j belongs to code 32i + j
    uint8_t pairs[2][32];    // byte j of a half holds its codes j, j + 32, j + 64 and j + 96
    uint8_t factor_lows[8];  // byte j holds four bits each of factors j and j + 8
    uint8_t factor_highs[4]; // byte j holds two bits each of factors j, j + 4, j + 8 and j + 12
    tm_half scale;
} tm_q3_k;
