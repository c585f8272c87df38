#define TM_EIGHT_LANES
#include "kernels/matmul/dots/dot.h"
#include "kernels/matmul/quantize.h"

static void prepare(const float *x, int64_t count, void *unit) {
    tm_lane_activations *out = unit;
    int8_t blocks[8][32];
    tm_ints lanes[8];
    tm_quantize_blocks(x, count, blocks, out->scale);
    tm_transpose_blocks(blocks, lanes);
    TM_UNROLL for (int s = 0; s < 8; s++) tm_store(out->codes[s], lanes[s]);
    const tm_ints front = tm_sum_bytes(lanes, 4), back = tm_sum_bytes(lanes + 4, 4);
    const tm_ints all = tm_add_sums(front, back);
    tm_store_floats(out->sum, tm_mulf(tm_widen(all), tm_load_floats(out->scale)));
    tm_store(out->centring[0], tm_mul_sums(front, tm_set_sums(-32)));
    tm_store(out->centring[1], tm_mul_sums(back, tm_set_sums(-32)));
    tm_store(out->block_centring, tm_mul_sums(all, tm_set_sums(-16)));
    tm_store(out->group_sums, tm_or(tm_and(tm_lane_totals(front), tm_set32(0xffff)),
                                    tm_shl32(tm_lane_totals(back), 16)));
    TM_UNROLL for (size_t pair = 0; pair < 4; pair++) {
        if (TM_SUM_BITS == 16)
            tm_store(out->wide_centring[pair],
                     tm_mul16(tm_sum_bytes(lanes + 2 * pair, 2), tm_set16(-64)));
    }
}

static void prepare_runs(const float *x, int64_t count, void *unit) {
    (void)count;
    tm_lane_activations *out = unit;
    tm_ints lanes[8];
    for (size_t i = 0; i < 8; i++)
        lanes[i] = tm_quantize_block(x + 32 * (i % 4 * 2 + i / 4), &out->scale[i]);
    tm_transpose_halves(lanes);
    tm_transpose_halves(lanes + 4);
    TM_UNROLL for (int s = 0; s < 8; s++) tm_store(out->codes[s], lanes[s]);
    const tm_floats sums =
        tm_join_halves(tm_widen(tm_sum_bytes(lanes, 4)), tm_widen(tm_sum_bytes(lanes + 4, 4)));
    tm_store_floats(out->sum, tm_mulf(sums, tm_load_floats(out->scale)));
}

static void prepare_ordered(const float *x, int64_t count, void *unit) {
    (void)count;
    tm_lane_activations *out = unit;
    const float largest = tm_largest_magnitude(x, TM_UNIT);
    const tm_floats scale = tm_set_float(largest * (1.0F / 127));
    tm_ints runs[8];
    for (size_t run = 0; run < 8; run++) {
        runs[run] = tm_quantize(x + 32 * run, 127 / largest);
        tm_store(out->codes[run], runs[run]);
    }
    tm_store_floats(out->scale, scale);
    tm_store_floats(out->sum, tm_mulf(tm_widen(tm_sum_bytes(runs, 8)), scale));
}

const tm_format TM_OWN(lane_format) = {sizeof(tm_lane_activations), prepare};
const tm_format TM_OWN(run_lane_format) = {sizeof(tm_lane_activations), prepare_runs};
const tm_format TM_OWN(ordered_lane_format) = {sizeof(tm_lane_activations), prepare_ordered};
