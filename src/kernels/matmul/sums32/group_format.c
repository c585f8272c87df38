#define TM_EIGHT_LANES
#include "kernels/matmul/sums32/group_format.h"
#include "kernels/matmul/quantize.h"

TM_INLINE void store_sums(tm_ints sums, int first, tm_group_activations *out) {
    tm_store(&out->centring[first], tm_mul32(sums, tm_set32(-TM_CODE_BIAS)));
    tm_store_floats(&out->sums[first], tm_mulf(tm_to_floats(sums), tm_set_float(out->scale)));
}

static void prepare(const float *x, int64_t count, void *unit) {
    (void)count;
    tm_group_activations *out = unit;
    const float step = tm_largest_magnitude(x, TM_UNIT) * (1.0F / 127);
    out->scale = step;
    for (size_t i = 0; i < TM_UNIT; i += 32) tm_store(out->codes + i, tm_quantize(x + i, 1 / step));
    tm_ints lanes[8];
    tm_transpose_blocks(out->codes, lanes);
    const tm_ints front = tm_sum_bytes(lanes, 4), back = tm_sum_bytes(lanes + 4, 4);
    store_sums(tm_add32(front, back), 16, out);
    store_sums(front, 0, out);
    store_sums(back, 8, out);
    tm_store(out->group_sums, tm_or(tm_and(front, tm_set32(0xffff)), tm_shl32(back, 16)));
    out->unit_centring = 0;
    for (size_t run = 0; run < 8; run++) out->unit_centring += out->centring[16 + run];
    if (TM_WEIGHED_BITS == 32) return;
    TM_UNROLL for (int i = 0; i < 8; i++) lanes[i] = tm_abs8(lanes[i]);
    out->has_heavy_group =
        tm_largest_lane(tm_max32(tm_sum_bytes(lanes, 4), tm_sum_bytes(lanes + 4, 4))) > 1023;
}

const tm_format TM_OWN(group_format) = {sizeof(tm_group_activations), prepare};
