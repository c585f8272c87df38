#pragma once

#include "types/q4_k.h"

// q4_K with a fifth bit for each code.
typedef struct tm_q5_k {
    tm_k_scales scales;
    uint8_t fifth_bits[32]; // bit g of byte j belongs to code j of group g
    uint8_t nibbles[4][32];
} tm_q5_k;
