// The instruction set's fastest arithmetic, with nothing else to do.
#include "kernels/ceilings.h"
#include "kernels/matmul/floats/floats.h"

enum { CHAINS = 12 };

#if defined(__ARM_FEATURE_MATMUL_INT8) && !defined(TM_EMULATED)
enum { LANE_PRODUCTS = 8 };

TM_INLINE tm_ints multiply(tm_ints sums, tm_ints w, tm_ints x) {
    return (tm_ints){vmmlaq_s32(sums.low, (int8x16_t)w.low, (int8x16_t)x.low),
                     vmmlaq_s32(sums.high, (int8x16_t)w.high, (int8x16_t)x.high)};
}
#else
enum { LANE_PRODUCTS = 4 };
#define multiply tm_add_products
#endif

static int64_t integer_loop(int64_t turns) {
    tm_ints sums[CHAINS] = {0}, w = tm_set8(3), x = tm_set8(5);
    for (int64_t turn = 0; turn < turns; turn++) {
        TM_UNROLL for (int i = 0; i < CHAINS; i++) {
            TM_PIN(x);
            sums[i] = multiply(sums[i], w, x);
            TM_PIN(sums[i]);
        }
    }
    return turns * CHAINS * TM_LANES * LANE_PRODUCTS * 2;
}

TM_INLINE tm_floats add_floats(tm_floats sum, tm_floats a, tm_floats b) {
    return tm_accumulate(sum, a, b);
}
TM_INLINE tm_floats add_lanes(tm_floats sum, tm_floats a, tm_floats b) {
    return tm_accumulate_lanes(sum, a, b);
}

TM_INLINE int64_t multiply_floats(tm_floats (*add)(tm_floats, tm_floats, tm_floats), int values,
                                  int64_t turns) {
    tm_floats sums[CHAINS] = {0}, x = tm_set_float(0.5F);
    for (int64_t turn = 0; turn < turns; turn++) {
        TM_PIN(x);
        TM_UNROLL for (int i = 0; i < CHAINS; i++) {
            sums[i] = add(sums[i], x, x);
            TM_PIN(sums[i]);
        }
    }
    return turns * CHAINS * values * 2;
}

static int64_t float_loop(int64_t turns) { return multiply_floats(add_floats, TM_LANES, turns); }
static int64_t bf16_loop(int64_t turns) {
    return multiply_floats(add_lanes, TM_VECTOR_VALUES, turns);
}

const tm_ceiling_loops TM_OWN(ceiling_loops) = {integer_loop, float_loop, bf16_loop};
