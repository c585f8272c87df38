// Products at small batches, which read each weight once and decode it in registers.
#pragma once

#include "backends/cuda/kernels/unit.cuh"

// A warp's part of Y. Parts that share weights are neighbours, so those are still in the cache.
template <int Rows> struct outputs {
    int first_row, first_column, rows;
    float sums[Rows][TM_FUSED_COLUMNS];

    TM_DEVICE explicit outputs(const tm_cuda_arguments &a) : sums() {
        const int groups = Rows == 1 ? 1 : (a.rows + Rows - 1) / Rows;
        first_row = warp_index() % groups * Rows;
        first_column = warp_index() / groups * TM_FUSED_COLUMNS;
        rows = Rows == 1 ? 1 : a.rows - first_row; // may be more than are this warp's
    }

    TM_DEVICE void write(const tm_cuda_arguments &a) const {
        static_assert(TM_FUSED_COLUMNS == 2, "even lanes sum one column, and odd lanes the other");
        const int odd = lane_index() % 2;
        TM_UNROLL for (int r = 0; r < Rows; r++) {
            if (r >= rows) break;
            float sum = (odd ? sums[r][1] : sums[r][0]) +
                        __shfl_xor_sync(all_lanes, odd ? sums[r][0] : sums[r][1], 1);
            TM_UNROLL for (int distance = 2; distance < TM_WARP; distance *= 2) {
                sum += __shfl_xor_sync(all_lanes, sum, distance);
            }
            if (lane_index() < 2 && first_column + odd < a.columns)
                store(a.y, (first_row + r) * a.columns + first_column + odd, sum);
        }
    }
};

// A row's codes lie with the first halves of all its units before the second halves, so that the
// lanes' vectors are side by side. Each unit's scale has the sums of both halves' codes beside it.
TM_DEVICE int code_vector(int row, int half, int unit, int units) {
    return (2 * row + half) * units + unit;
}

// A thread for every four values. Codes stay within +-127.
TM_DEVICE void round_to_bytes(const tm_cuda_arguments &a) {
    constexpr int lanes = TM_UNIT / 4;
    constexpr int smallest_range = (127 - 119) << 23; // 127 over 2^-119 is still finite
    const int units = a.k / TM_UNIT, threads = a.rows * units * lanes;
    const int index = min(thread_index(), threads - 1); // spare lanes must shuffle too
    const float4 x = load<float4>(a.x, index);
    const float range = __int_as_float(largest_over<lanes>(max(magnitude_bits(x), smallest_range)));
    const float factor = 127 / range;
    const uint32_t codes = four_bytes(__float2int_rn(x.x * factor), __float2int_rn(x.y * factor),
                                      __float2int_rn(x.z * factor), __float2int_rn(x.w * factor));
    const int sum = sum_over<lanes / 2>(__dp4a(int(codes), int(each_byte), 0));
    const int other_sum = __shfl_xor_sync(all_lanes, sum, lanes / 2);
    if (thread_index() >= threads) return;
    const int row = index / lanes / units, unit = index / lanes % units, word = index % lanes;
    store(a.x_codes, 4 * code_vector(row, word / 4, unit, units) + word % 4, codes);
    if (word == 0)
        store(a.x_scales, index / lanes,
              int2{__float_as_int(range * (1.0F / 127)),
                   int(__byte_perm(uint32_t(sum), uint32_t(other_sum), 0x5410))});
}

struct rounded_unit {
    int4 codes[2];
    float scale;
    int sums[2];

    TM_DEVICE rounded_unit(const tm_cuda_arguments &a, int row, int unit, int units)
        : codes{load<int4>(a.x_codes, code_vector(row, 0, unit, units)),
                load<int4>(a.x_codes, code_vector(row, 1, unit, units))} {
        const int2 both = load<int2>(a.x_scales, row * units + unit);
        scale = __int_as_float(both.x);
        sums[0] = int16_t(both.y), sums[1] = both.y >> 16;
    }
};

TM_DEVICE int add_16_products(int sum, const uint32_t w[4], int4 x) {
    sum = __dp4a(int(w[1]), x.y, __dp4a(int(w[0]), x.x, sum));
    return __dp4a(int(w[3]), x.w, __dp4a(int(w[2]), x.z, sum));
}

// The scales meet first, since either may be huge where the other is tiny.
template <typename Format>
TM_DEVICE float add_product(float sum, const unit &w, const rounded_unit &x) {
    TM_UNROLL for (int h = 0; h < Format::scales; h++) {
        const int x_sum = Format::scales == 2 ? x.sums[h] : x.sums[0] + x.sums[1];
        int dot = add_16_products(-Format::bias * x_sum, w.codes + 4 * h, x.codes[h]);
        if constexpr (Format::scales == 1) dot = add_16_products(dot, w.codes + 4, x.codes[1]);
        sum += w.scales[h] * x.scale * float(dot);
        if constexpr (Format::has_minimums) sum += w.minimums[h] * x.scale * float(x_sum);
    }
    return sum;
}

template <typename Format, int Rows> TM_DEVICE void multiply_quantized(const tm_cuda_arguments &a) {
    outputs<Rows> out(a);
    if (out.first_column >= a.columns) return;
    const tiles<Format, TM_FUSED_COLUMNS> tiles(a, out.first_column);
    const int units = a.k / TM_UNIT;
    TM_ROLL for (int first = 0; first < units; first += tile_units) {
        const int count = min(tile_units, units - first);
        tiles.fetch(first, count);
        TM_ROLL for (int u = lane_index(); u < count; u += TM_WARP) {
            const unit w[TM_FUSED_COLUMNS] = {tiles.decode(0, u), tiles.decode(1, u)};
            TM_UNROLL for (int r = 0; r < Rows; r++) {
                if (r >= out.rows) break;
                const rounded_unit x(a, out.first_row + r, first + u, units);
                TM_UNROLL for (int c = 0; c < TM_FUSED_COLUMNS; c++) {
                    out.sums[r][c] = add_product<Format>(out.sums[r][c], w[c], x);
                }
            }
        }
    }
    out.write(a);
}
