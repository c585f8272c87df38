// Products at small batches, which read each weight once and decode it in registers.
#pragma once

#include "devices/cuda/kernels/quantize.cuh"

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

TM_DEVICE int add_16_products(int sum, const uint32_t w[4], int4 x) {
    sum = __dp4a(int(w[1]), x.y, __dp4a(int(w[0]), x.x, sum));
    return __dp4a(int(w[3]), x.w, __dp4a(int(w[2]), x.z, sum));
}

// In both of these the scales meet first, since either may be huge where the other is tiny.
TM_DEVICE float add_stepped_product(float sum, const unit &w, const quantized_unit &x) {
    int dot = 0;
    TM_UNROLL for (int h = 0; h < 2; h++) {
        const int codes[4] = {x.codes[h].x, x.codes[h].y, x.codes[h].z, x.codes[h].w};
        TM_UNROLL for (int i = 0; i < 4; i++) {
            dot += __dp4a(int(w.codes[4 * h + i]), codes[i], 0) * x.step(4 * h + i);
        }
    }
    return sum + w.scales[0] * x.scale * float(dot);
}

template <typename Format>
TM_DEVICE float add_product(float sum, const unit &w, const quantized_unit &x) {
    TM_UNROLL for (int h = 0; h < Format::scales; h++) {
        const int x_sum = Format::scales == 2 ? x.sum(h) : x.sum(0) + x.sum(1);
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
    const int units = a.k / TM_CUDA_UNIT;
    TM_ROLL for (int first = 0; first < units; first += tile_units) {
        const int count = min(tile_units, units - first);
        tiles.fetch(first, count);
        TM_ROLL for (int u = lane_index(); u < count; u += TM_WARP) {
            const unit w[TM_FUSED_COLUMNS] = {tiles.decode(0, u), tiles.decode(1, u)};
            TM_UNROLL for (int r = 0; r < Rows; r++) {
                if (r >= out.rows) break;
                const quantized_unit x(a, out.first_row + r, first + u, units);
                TM_UNROLL for (int c = 0; c < TM_FUSED_COLUMNS; c++) {
                    float &sum = out.sums[r][c];
                    sum = Format::has_fine_steps ? add_stepped_product(sum, w[c], x)
                                                 : add_product<Format>(sum, w[c], x);
                }
            }
        }
    }
    out.write(a);
}
