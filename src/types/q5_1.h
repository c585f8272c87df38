#pragma once

#include "types/type.h"

// 32 weights, each code * scale + minimum.
typedef struct tm_q5_1 {
    tm_half scale, minimum;
    uint8_t fifth_bits[4];
    uint8_t nibbles[16];
} tm_q5_1;
