// Activations in 8 bits. Each unit has a scale and, in a word beside it, either the sums of its
// halves' codes or, for FINE_STEPS, a factor from 1 to 15 for every four codes.
#pragma once

#include "devices/cuda/kernels/unit.cuh"

// A row's codes lie with the first halves of all its units before the second halves, so that the
// lanes' vectors are side by side.
TM_DEVICE int code_vector(int row, int half, int unit, int units) {
    return (2 * row + half) * units + unit;
}

// A thread for every four values. Codes stay within +-127.
template <bool FineSteps> TM_DEVICE void quantize(const tm_cuda_arguments &a) {
    constexpr int lanes = TM_CUDA_UNIT / 4, steps = FineSteps ? 15 : 1;
    // Any smaller, and `factor` would overflow.
    constexpr int smallest_range = (127 - (FineSteps ? 117 : 119)) << 23;
    const int units = a.k / TM_CUDA_UNIT, threads = a.rows * units * lanes;
    const int index = min(thread_index(), threads - 1); // spare lanes must shuffle too
    const int word = index % lanes;
    const float4 x = load<float4>(a.x, index);
    const float range = __int_as_float(largest_over<lanes>(max(magnitude_bits(x), smallest_range)));
    float factor = 127 * steps / range;
    int step = 1;
    if constexpr (FineSteps) {
        const int finest_code = __float2int_rn(__int_as_float(magnitude_bits(x)) * factor);
        step = min(finest_code / 127 + 1, steps);
        factor /= float(step);
    }
    const uint32_t codes = four_bytes(__float2int_rn(x.x * factor), __float2int_rn(x.y * factor),
                                      __float2int_rn(x.z * factor), __float2int_rn(x.w * factor));
    uint32_t beside; // right in the unit's first lane
    if constexpr (FineSteps) {
        beside = sum_over<lanes>(uint32_t(step) << 4 * word);
    } else {
        const uint32_t sum = uint32_t(sum_over<lanes / 2>(__dp4a(int(codes), int(each_byte), 0)));
        beside = __byte_perm(sum, __shfl_xor_sync(all_lanes, sum, lanes / 2), 0x5410);
    }
    if (thread_index() >= threads) return;
    const int row = index / lanes / units, unit = index / lanes % units;
    store(a.x_codes, 4 * code_vector(row, word / 4, unit, units) + word % 4, codes);
    if (word == 0)
        store(a.x_scales, index / lanes,
              uint2{__float_as_uint(range * (1.0F / (127 * steps))), beside});
}

struct quantized_unit {
    int4 codes[2];
    float scale;
    uint32_t beside;

    TM_DEVICE quantized_unit(const tm_cuda_arguments &a, int row, int unit, int units)
        : codes{load<int4>(a.x_codes, code_vector(row, 0, unit, units)),
                load<int4>(a.x_codes, code_vector(row, 1, unit, units))} {
        const uint2 both = load<uint2>(a.x_scales, row * units + unit);
        scale = __uint_as_float(both.x);
        beside = both.y;
    }

    TM_DEVICE int sum(int half) const { return int16_t(beside >> 16 * half); }
    TM_DEVICE int step(int word) const { return int(beside >> 4 * word & 15); }
};
