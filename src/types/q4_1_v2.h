#pragma once

#include "types/type.h"

// q4_1 as GGJT version 2 has it: 32 weights, each code * scale + minimum.
typedef struct tm_q4_1_v2 {
    tm_single scale, minimum;
    uint8_t nibbles[16];
} tm_q4_1_v2;
