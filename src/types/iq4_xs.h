#pragma once

#include "types/type.h"

// 8 groups of 32 weights, each scale * (factor - 32) * level[code].
typedef struct tm_iq4_xs {
    tm_half scale;
    uint8_t factor_highs[2]; // two bits for each group
    uint8_t factor_lows[4];  // four bits for each group
    uint8_t nibbles[8][16];
} tm_iq4_xs;
