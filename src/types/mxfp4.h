#pragma once

#include "types/type.h"

// 32 weights, each a four-bit float times 2^(exponent - 127).
typedef struct tm_mxfp4 {
    uint8_t exponent;
    uint8_t nibbles[16];
} tm_mxfp4;
