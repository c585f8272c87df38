// Types of 32-value blocks with codes of four or five bits.
#include "backends/cpu/vector/dots/dot.h"

TM_UNPACK_BLOCKS(q4_0)
TM_UNPACK_BLOCKS(q4_0_v2)
TM_UNPACK_BLOCKS(q4_1)
TM_UNPACK_BLOCKS(q4_1_v2)
TM_UNPACK_BLOCKS(q5_0)
TM_UNPACK_BLOCKS(q5_1)
TM_UNPACK_BLOCKS(mxfp4)

// A 16-bit sum gathers 16 products: at most 16 * 15 * 127 = 30480.
TM_INLINE tm_floats scaled_dots(const tm_lane_weights *w, const tm_lane_activations *x,
                                const tm_ints *start) {
    return tm_mulf(tm_widen(tm_lane_products(w, x, 0, 8, start)), tm_load_eight_floats(x->scale));
}

TM_INLINE tm_floats add_minimums(const tm_lane_weights *w, const tm_lane_activations *x,
                                 tm_floats total) {
    return tm_fma(tm_load_eight_floats(x->sum), w->minimum, total);
}

TM_INLINE tm_floats multiply_q4_0(const tm_lane_weights *w, const tm_lane_activations *x,
                                  tm_floats total) {
    const tm_floats centred =
        tm_fma(tm_load_eight_floats(x->sum), tm_set_float(-8), scaled_dots(w, x, NULL));
    return tm_fma(centred, w->scale, total);
}

TM_INLINE tm_floats multiply_q4_1(const tm_lane_weights *w, const tm_lane_activations *x,
                                  tm_floats total) {
    return tm_fma(scaled_dots(w, x, NULL), w->scale, add_minimums(w, x, total));
}

// 16-bit adds wrap, so only the centred sum must fit: 16 * 16 * 127 = 32512.
TM_INLINE tm_floats multiply_five_bits(const tm_lane_weights *w, const tm_lane_activations *x,
                                       tm_floats total) {
    const tm_ints centring = tm_load_eight(x->block_centring);
    return tm_fma(scaled_dots(w, x, &centring), w->scale, total);
}

TM_INLINE tm_floats multiply_q5_1(const tm_lane_weights *w, const tm_lane_activations *x,
                                  tm_floats total) {
    return multiply_five_bits(w, x, add_minimums(w, x, total));
}

#define KERNEL(type, type_id, multiply)                                                            \
    TM_LANE_DOT_KERNEL(type, type_id, 8, lane_format, 11, multiply)

KERNEL(q4_0, TUNEMUL_Q4_0, multiply_q4_0);
KERNEL(q4_0_v2, TUNEMUL_Q4_0_V2, multiply_q4_0);
KERNEL(q4_1, TUNEMUL_Q4_1, multiply_q4_1);
KERNEL(q4_1_v2, TUNEMUL_Q4_1_V2, multiply_q4_1);
KERNEL(q5_0, TUNEMUL_Q5_0, multiply_five_bits);
KERNEL(q5_1, TUNEMUL_Q5_1, multiply_q5_1);
KERNEL(mxfp4, TUNEMUL_MXFP4, multiply_five_bits);
