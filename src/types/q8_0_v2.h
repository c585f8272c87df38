#pragma once

#include "types/type.h"

// q8_0 as GGJT version 2 has it: 32 weights, each code * scale.
typedef struct tm_q8_0_v2 {
    tm_single scale;
    int8_t codes[32];
} tm_q8_0_v2;
