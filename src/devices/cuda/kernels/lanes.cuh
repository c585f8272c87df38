// Where a thread is, what its warp does together, and floats as bits.
#pragma once

constexpr unsigned all_lanes = 0xffffffff;

TM_DEVICE int thread_index() { return int(blockIdx.x * TM_BLOCK_THREADS + threadIdx.x); }
TM_DEVICE int warp_index() { return int(blockIdx.x * TM_BLOCK_WARPS + threadIdx.x / TM_WARP); }
TM_DEVICE int lane_index() { return int(threadIdx.x % TM_WARP); }

// Over each run of that many lanes, all of which get the result.
template <int Lanes, typename T> TM_DEVICE T sum_over(T value) {
    TM_UNROLL for (int distance = 1; distance < Lanes; distance *= 2) {
        value += __shfl_xor_sync(all_lanes, value, distance);
    }
    return value;
}

template <int Lanes> TM_DEVICE int largest_over(int value) {
    TM_UNROLL for (int distance = 1; distance < Lanes; distance *= 2) {
        value = max(value, __shfl_xor_sync(all_lanes, value, distance));
    }
    return value;
}

// Compared as integers, these rank infinity and NaN highest, so neither is lost.
TM_DEVICE int magnitude_bits(float value) { return __float_as_int(value) & INT32_MAX; }

TM_DEVICE int magnitude_bits(float4 four) {
    return max(max(magnitude_bits(four.x), magnitude_bits(four.y)),
               max(magnitude_bits(four.z), magnitude_bits(four.w)));
}

// Of the low 16 bits.
TM_DEVICE float half_value(uint32_t bits) { return __half2float(__ushort_as_half(uint16_t(bits))); }
