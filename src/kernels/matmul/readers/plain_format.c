#define TM_EIGHT_LANES
#include "kernels/matmul/quantize.h"
#include "kernels/matmul/readers/tile.h"

// Leaves the codes in `lanes`, transposed.
TM_INLINE void store_centring(tm_plain_activations *out, tm_ints lanes[8]) {
    tm_transpose_blocks(out->codes, lanes);
    const tm_ints first = tm_mul_sums(tm_sum_bytes(lanes, 4), tm_set_sums(-TM_READ_BIAS));
    const tm_ints second = tm_mul_sums(tm_sum_bytes(lanes + 4, 4), tm_set_sums(-TM_READ_BIAS));
    tm_store(out->group_centring, first);
    tm_store(out->group_centring + 8, second);
    tm_store(out->run_centring, tm_add_sums(first, second));
}

TM_INLINE int32_t largest_word(tm_ints words) {
    return tm_largest_lane(tm_max32(tm_shr32(words, 16), tm_and(words, tm_set32(0xffff))));
}

static void prepare_unit(const float *x, int64_t count, void *unit) {
    (void)count;
    tm_plain_activations *out = unit;
    const float largest = tm_largest_magnitude(x, TM_UNIT);
    out->scale = largest * (1.0F / 127);
    for (size_t i = 0; i < TM_UNIT; i += 32)
        tm_store(out->codes + i, tm_quantize(x + i, 127 / largest));
    tm_ints lanes[8];
    store_centring(out, lanes);
    if (TM_SUM_BITS == 32) return;
    TM_UNROLL for (int i = 0; i < 8; i++) lanes[i] = tm_abs8(lanes[i]);
    const tm_ints first = tm_sum_bytes(lanes, 4), second = tm_sum_bytes(lanes + 4, 4);
    out->group_load = (int32_t)tm_max(largest_word(first), largest_word(second));
    out->run_load = largest_word(tm_add16(first, second));
}

static void prepare_runs(const float *x, int64_t count, void *unit) {
    tm_plain_activations *out = unit;
    tm_ints lanes[8];
    tm_quantize_blocks(x, count, (int8_t(*)[32])out->codes, out->run_scales);
    store_centring(out, lanes);
}

const tm_format TM_OWN(plain_unit_format) = {sizeof(tm_plain_activations), prepare_unit};
const tm_format TM_OWN(plain_run_format) = {sizeof(tm_plain_activations), prepare_runs};
