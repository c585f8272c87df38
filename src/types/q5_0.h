#pragma once

#include "types/type.h"

// 32 weights, each (code - 16) * scale.
typedef struct tm_q5_0 {
    tm_half scale;
    uint8_t fifth_bits[4];
    uint8_t nibbles[16];
} tm_q5_0;
