#pragma once

#include "types/type.h"

// How q4_K and q5_K scale 8 groups of 32 weights: scale * factor * code - minimum_scale * minimum,
// with a six-bit factor and minimum for each group.
typedef struct tm_k_scales {
    tm_half scale, minimum_scale;
    uint8_t factors[4];  // of groups 0 to 3; above them, the top two bits for groups 4 to 7
    uint8_t minimums[4]; // likewise
    uint8_t rest[4];     // groups 4 to 7: four bits of the factor, then four of the minimum
} tm_k_scales;

typedef struct tm_q4_k {
    tm_k_scales scales;
    uint8_t nibbles[4][32]; // run r holds group 2r in its low nibbles and 2r + 1 in its high ones
} tm_q4_k;

// A group's weights are step * code - minimum.
static inline void tm_k_group(const tm_k_scales *scales, size_t group, float *step,
                              float *minimum) {
    int factor = scales->factors[group % 4], lowest = scales->minimums[group % 4];
    if (group >= 4) {
        factor = (factor >> 6) << 4 | (scales->rest[group - 4] & 15);
        lowest = (lowest >> 6) << 4 | scales->rest[group - 4] >> 4;
    }
    *step = tm_half_value(&scales->scale) * (float)(factor & 63);
    *minimum = tm_half_value(&scales->minimum_scale) * (float)(lowest & 63);
}
