// Operands for cuBLAS. Half precision spans little, so each row is first scaled by the power of two
// that brings its largest value just under 2^15, and Y is scaled back. Neither step rounds.
#pragma once

#include "devices/cuda/kernels/floats.cuh"

// All lanes call it, and it notes the row's shift.
TM_DEVICE float row_factor(int own_magnitude_bits, void *shifts, int row) {
    const int shift = min(127 + 14 - (largest_over<TM_WARP>(own_magnitude_bits) >> 23), 126);
    if (lane_index() == 0) store(shifts, row, shift);
    return __int_as_float((127 + shift) << 23);
}

TM_DEVICE uint32_t two_halves(float low, float high) {
    const __half2_raw both = __floats2half2_rn(low, high);
    return both.x | uint32_t(both.y) << 16;
}

TM_DEVICE uint4 eight_halves(float4 a, float4 b, float factor) {
    return {two_halves(a.x * factor, a.y * factor), two_halves(a.z * factor, a.w * factor),
            two_halves(b.x * factor, b.y * factor), two_halves(b.z * factor, b.w * factor)};
}

// An expanded row has the first eight values of all its units, then the next eight, and so on, so
// that the lanes' stores are side by side. X gets the same order, which leaves each sum as it was.
TM_DEVICE int expanded_vector(int unit, int quarter, int units) { return quarter * units + unit; }

// A warp for each row of X.
TM_DEVICE void round_to_halves(const tm_cuda_arguments &a) {
    const int row = warp_index(), vectors = a.k / 8;
    if (row >= a.rows) return;
    int largest = 0;
    for (int i = lane_index(); i < 2 * vectors; i += TM_WARP)
        largest = max(largest, magnitude_bits(load<float4>(a.x, 2 * row * vectors + i)));
    const float factor = row_factor(largest, a.x_shifts, row);
    for (int i = lane_index(); i < vectors; i += TM_WARP) {
        const int from = 2 * (row * vectors + i);
        store(a.x_narrow,
              row * vectors + (a.expanded ? expanded_vector(i / 4, i % 4, vectors / 4) : i),
              eight_halves(load<float4>(a.x, from), load<float4>(a.x, from + 1), factor));
    }
}

// A byte under the exponent of 2^23 is a float, without the slow instruction that converts.
template <typename Format> TM_DEVICE float4 four_weights(const unit &w, int word) {
    const int h = Format::scales == 2 ? word / 4 : 0;
    float values[4];
    TM_UNROLL for (unsigned i = 0; i < 4; i++) {
        const uint32_t bits = __byte_perm(w.codes[word] ^ 128 * each_byte, 0x4b000000, 0x7440 + i);
        values[i] = w.scales[h] * (__uint_as_float(bits) - (0x1p23F + 128 + Format::bias));
        if constexpr (Format::has_minimums) values[i] += w.minimums[h];
    }
    return {values[0], values[1], values[2], values[3]};
}

// A warp for each row of W, which it decodes twice: first to find the largest weight.
template <typename Format> TM_DEVICE void expand_to_halves(const tm_cuda_arguments &a) {
    const int column = warp_index(), units = a.k / TM_CUDA_UNIT;
    if (column >= a.columns) return;
    const tiles<Format, 1> tiles(a, column);
    int largest = 0;
    float factor = 0;
    TM_ROLL for (int pass = 0; pass < 2; pass++) {
        if (pass == 1) factor = row_factor(largest, a.w_shifts, column);
        TM_ROLL for (int first = 0; first < units; first += tile_units) {
            const int count = min(tile_units, units - first);
            tiles.fetch(first, count);
            TM_ROLL for (int u = lane_index(); u < count; u += TM_WARP) {
                const unit w = tiles.decode(0, u);
                float4 fours[8];
                TM_UNROLL for (int i = 0; i < 8; i++) fours[i] = four_weights<Format>(w, i);
                if (pass == 0) {
                    TM_UNROLL for (const float4 four : fours) {
                        largest = max(largest, magnitude_bits(four));
                    }
                    continue;
                }
                TM_UNROLL for (int i = 0; i < 4; i++) {
                    store(a.expanded, 4 * column * units + expanded_vector(first + u, i, units),
                          eight_halves(fours[2 * i], fours[2 * i + 1], factor));
                }
            }
        }
    }
}

// A warp for each TM_RESCALED_COLUMNS of a row of Y.
TM_DEVICE void undo_shifts(const tm_cuda_arguments &a) {
    constexpr int loads = TM_RESCALED_COLUMNS / TM_WARP;
    const int parts = (a.columns - 1) / TM_RESCALED_COLUMNS + 1, row = warp_index() / parts;
    if (row >= a.rows) return;
    const int first = warp_index() % parts * TM_RESCALED_COLUMNS + lane_index();
    const int x_shift = load<int>(a.x_shifts, row);
    float values[loads];
    TM_UNROLL for (int i = 0; i < loads; i++) {
        const int column = first + i * TM_WARP;
        values[i] = column < a.columns ? load_written<float>(a.y, row * a.columns + column) : 0;
    }
    TM_UNROLL for (int i = 0; i < loads; i++) {
        const int column = first + i * TM_WARP;
        if (column >= a.columns) break;
        const int w_shift = a.w_shifts ? load<int>(a.w_shifts, column) : 0;
        store(a.y, row * a.columns + column, ldexpf(values[i], -x_shift - w_shift));
    }
}

// To the nearest, and ties to even. The carry could turn a NaN into a zero.
TM_DEVICE uint32_t bfloat_bits(float value) {
    const uint32_t bits = __float_as_uint(value);
    return magnitude_bits(value) > 0x7f800000 ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// bf16 spans as much as F32, and needs no shifts. A thread for every four values of X.
TM_DEVICE void round_to_bfloats(const tm_cuda_arguments &a) {
    if (thread_index() >= a.rows * (a.k / 4)) return;
    const float4 x = load<float4>(a.x, thread_index());
    store(a.x_narrow, thread_index(),
          uint2{bfloat_bits(x.x) | bfloat_bits(x.y) << 16, bfloat_bits(x.z) | bfloat_bits(x.w)
                                                                                  << 16});
}

// A thread for every eight weights.
TM_DEVICE void widen_bfloats(const tm_cuda_arguments &a) {
    if (thread_index() >= a.columns * (a.k / 8)) return;
    const uint4 bits = load_weights(a.w, thread_index());
    store(a.expanded, 2 * thread_index(), bf16::decode(bits, 0));
    store(a.expanded, 2 * thread_index() + 1, bf16::decode(bits, 1));
}
