// Activations for the tile kernels of 32-value blocks.
#pragma once

#include "kernels/matmul.h"
#include "simd/vector.h"

typedef struct tm_block_activations {
    _Alignas(64) int8_t codes[8][32];
    float scale[8];
    float sum[8];    // of the quantized values
    float offset[8]; // -8 times that, which removes the bias of q4_0's codes
    // A lane of sums that cancels a bias of the weights' codes: 16 for 16-bit sums, else
    // TM_CODE_BIAS.
    int32_t centring[8];
} tm_block_activations;

extern const tm_format TM_OWN(block_format);
