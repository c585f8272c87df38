#define TM_EIGHT_LANES
#include "kernels/matmul/block_format.h"
#include "kernels/matmul/quantize.h"

static void prepare(const float *x, int64_t count, void *unit) {
    tm_block_activations *out = unit;
    tm_ints lanes[8];
    tm_quantize_blocks(x, count, out->codes, out->scale);
    tm_transpose_blocks(out->codes, lanes);
    const tm_ints sums = tm_sum_bytes(lanes, 8);
    const tm_floats sum = tm_mulf(tm_widen(sums), tm_load_floats(out->scale));
    tm_store_floats(out->sum, sum);
    tm_store_floats(out->offset, tm_mulf(sum, tm_set_float(-8)));
    tm_store(out->centring,
             tm_mul_sums(sums, tm_set_sums(TM_SUM_BITS == 16 ? -16 : -TM_CODE_BIAS)));
}

const tm_format TM_OWN(block_format) = {sizeof(tm_block_activations), prepare};
