// Activations for the tile kernels of K types, with one scale for the unit.
#pragma once

#include "kernels/matmul.h"
#include "simd/vector.h"

// Sums 0 to 7 are of each run's first 16 values, 8 to 15 of its last, and 16 to 23 of all 32.
typedef struct tm_group_activations {
    _Alignas(64) int8_t codes[TM_UNIT];
    int32_t centring[24]; // -TM_CODE_BIAS times the sum of the codes
    float sums[24];       // of the quantized values
    float scale;
    int32_t unit_centring;
    int16_t group_sums[8][2]; // of the codes
    // The magnitudes of a group's codes add up to more than 1023, so that its sum with five-bit or
    // six-bit weights may not fit in 16 bits.
    bool has_heavy_group;
} tm_group_activations;

TM_INLINE size_t tm_group_sum(bool is_run, size_t group) {
    return is_run ? 16 + group : group / 2 + group % 2 * 8;
}

extern const tm_format TM_OWN(group_format);
