// Every kernel, under the name that the host asks for. A type's kernels end with its name.
#ifdef __CUDACC__
#include "devices/cuda/kernels/memory.cuh"
#endif

#include "devices/cuda/kernels/blocks_256.cuh"
#include "devices/cuda/kernels/blocks_32.cuh"
#include "devices/cuda/kernels/halves.cuh"

#define FLOAT_TYPE(name)                                                                           \
    TM_KERNEL(tm_one_row_##name, 7) { multiply_floats<name, 1>(a); }                               \
    TM_KERNEL(tm_more_rows_##name, 4) { multiply_floats<name, TM_FUSED_ROWS>(a); }

#define QUANTIZED_TYPE(name)                                                                       \
    TM_KERNEL(tm_one_row_##name, 7) { multiply_quantized<name, 1>(a); }                            \
    TM_KERNEL(tm_more_rows_##name, 4) { multiply_quantized<name, TM_FUSED_ROWS>(a); }              \
    TM_KERNEL(tm_quantize_for_##name, 7) { quantize<name::has_fine_steps>(a); }                    \
    TM_KERNEL(tm_expand_##name, 6) { expand_to_halves<name>(a); }

FLOAT_TYPE(f32)
FLOAT_TYPE(f16)
FLOAT_TYPE(bf16)
QUANTIZED_TYPE(q4_0)
QUANTIZED_TYPE(q4_1)
QUANTIZED_TYPE(q5_0)
QUANTIZED_TYPE(q5_1)
QUANTIZED_TYPE(q8_0)
QUANTIZED_TYPE(q2_K)
QUANTIZED_TYPE(q3_K)
QUANTIZED_TYPE(q4_K)
QUANTIZED_TYPE(q5_K)
QUANTIZED_TYPE(q6_K)
QUANTIZED_TYPE(iq4_nl)
QUANTIZED_TYPE(iq4_xs)
QUANTIZED_TYPE(mxfp4)
QUANTIZED_TYPE(q4_0_v2)
QUANTIZED_TYPE(q4_1_v2)
QUANTIZED_TYPE(q8_0_v2)

TM_KERNEL(tm_round_to_halves, 7) { round_to_halves(a); }
TM_KERNEL(tm_round_to_bfloats, 7) { round_to_bfloats(a); }
TM_KERNEL(tm_widen_bfloats, 7) { widen_bfloats(a); }
TM_KERNEL(tm_undo_shifts, 7) { undo_shifts(a); }

// Measures the bandwidth: each of `rows` warps reads `k` vectors of W, in fours for each lane. The
// rare store keeps the loads from being left out.
TM_KERNEL(tm_read, 7) {
    if (warp_index() >= a.rows) return;
    uint32_t all = 0;
    TM_ROLL for (int first = lane_index(); first < a.k; first += 4 * TM_WARP) {
        TM_UNROLL for (int i = 0; i < 4; i++) {
            const uint4 four = load_weights(a.w, warp_index() * a.k + first + i * TM_WARP);
            all += four.x ^ four.y ^ four.z ^ four.w;
        }
    }
    if (all == 1) store(a.y, 0, all);
}
