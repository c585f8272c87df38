// The fused product for float types. Their rows are aligned, so lanes load them directly.
#pragma once

#include "devices/cuda/kernels/fused.cuh"

// `decode` gives the `index`th four values of a vector, which has `fours` of those.
struct f32 {
    static constexpr int fours = 1;
    static TM_DEVICE float4 decode(uint4 bits, int /*index*/) {
        return {__uint_as_float(bits.x), __uint_as_float(bits.y), __uint_as_float(bits.z),
                __uint_as_float(bits.w)};
    }
};

struct f16 {
    static constexpr int fours = 2;
    static TM_DEVICE float4 decode(uint4 bits, int index) {
        const uint32_t low = index ? bits.z : bits.x, high = index ? bits.w : bits.y;
        return {half_value(low), half_value(low >> 16), half_value(high), half_value(high >> 16)};
    }
};

struct bf16 {
    static constexpr int fours = 2;
    static TM_DEVICE float4 decode(uint4 bits, int index) {
        const uint32_t low = index ? bits.z : bits.x, high = index ? bits.w : bits.y;
        return f32::decode({low << 16, low & 0xffff0000, high << 16, high & 0xffff0000}, 0);
    }
};

template <typename Format, int Rows>
TM_DEVICE void add_vectors(const tm_cuda_arguments &a, const uint4 w[TM_FUSED_COLUMNS], int vector,
                           outputs<Rows> &out) {
    TM_UNROLL for (int r = 0; r < Rows; r++) {
        if (r >= out.rows) break;
        TM_UNROLL for (int i = 0; i < Format::fours; i++) {
            const float4 x =
                load<float4>(a.x, (out.first_row + r) * (a.k / 4) + vector * Format::fours + i);
            TM_UNROLL for (int c = 0; c < TM_FUSED_COLUMNS; c++) {
                const float4 four = Format::decode(w[c], i);
                out.sums[r][c] =
                    out.sums[r][c] + four.x * x.x + four.y * x.y + four.z * x.z + four.w * x.w;
            }
        }
    }
}

template <typename Format, int Rows> TM_DEVICE void multiply_floats(const tm_cuda_arguments &a) {
    constexpr int loads = Rows == 1 ? 4 : 2; // of each column, under way at once
    outputs<Rows> out(a);
    if (out.first_column >= a.columns) return;
    const int vectors = a.k / (4 * Format::fours);
    TM_ROLL for (int first = lane_index(); first < vectors; first += loads * TM_WARP) {
        uint4 w[loads][TM_FUSED_COLUMNS];
        TM_UNROLL for (int c = 0; c < TM_FUSED_COLUMNS; c++) {
            const uint4 *row = static_cast<const uint4 *>(a.w) +
                               int64_t(min(out.first_column + c, a.columns - 1)) * vectors;
            TM_UNROLL for (int i = 0; i < loads; i++) {
                w[i][c] = load_weights(row, min(first + i * TM_WARP, vectors - 1));
            }
        }
        TM_UNROLL for (int i = 0; i < loads; i++) {
            if (first + i * TM_WARP < vectors)
                add_vectors<Format>(a, w[i], first + i * TM_WARP, out);
        }
    }
    out.write(a);
}
