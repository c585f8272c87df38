#pragma once

#include "types/type.h"

// q4_0 as GGJT version 2 has it: 32 weights, each (code - 8) * scale.
typedef struct tm_q4_0_v2 {
    tm_single scale;
    uint8_t nibbles[16]; // as tm_split_nibbles reads them
} tm_q4_0_v2;
