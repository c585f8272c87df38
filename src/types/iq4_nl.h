#pragma once

#include "types/type.h"

// 32 weights, each scale * level[code].
typedef struct tm_iq4_nl {
    tm_half scale;
    uint8_t nibbles[16];
} tm_iq4_nl;
