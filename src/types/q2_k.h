#pragma once

#include "types/type.h"

// 16 groups of 16 weights, each scale * factor * code - minimum_scale * minimum.
typedef struct tm_q2_k {
    uint8_t groups[16];   // the factor in the low nibble, the minimum in the high one
    uint8_t pairs[2][32]; // byte j of a half holds its codes j, j + 32, j + 64 and j + 96
    tm_half scale, minimum_scale;
} tm_q2_k;
