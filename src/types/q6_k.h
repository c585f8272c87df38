#pragma once

#include "types/type.h"

// 16 groups of 16 weights, each scale * factor * (code - 32). Each half has four runs of 32 codes.
typedef struct tm_q6_k {
    uint8_t nibbles[2][2][32]; // [half][r] holds run r in its low nibbles, r + 2 in its high ones
    uint8_t pairs[2][32];      // bits 2r and 2r + 1 are the top two of run r
    int8_t factors[16];
    tm_half scale;
} tm_q6_k;
