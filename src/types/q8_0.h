#pragma once

#include "types/type.h"

// 32 weights, each code * scale.
typedef struct tm_q8_0 {
    tm_half scale;
    int8_t codes[32];
} tm_q8_0;
