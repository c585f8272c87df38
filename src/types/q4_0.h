#pragma once

#include "types/type.h"

// 32 weights, each (code - 8) * scale.
typedef struct tm_q4_0 {
    tm_half scale;
    uint8_t nibbles[16]; // as tm_split_nibbles reads them
} tm_q4_0;
