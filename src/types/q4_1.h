#pragma once

#include "types/type.h"

// 32 weights, each code * scale + minimum.
typedef struct tm_q4_1 {
    tm_half scale, minimum;
    uint8_t nibbles[16];
} tm_q4_1;
