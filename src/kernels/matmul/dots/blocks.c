// Types of 32-value blocks with codes of four or five bits.
#include "kernels/matmul/readers/dot.h"

TM_UNPACK_BLOCKS(q4_0)
TM_UNPACK_BLOCKS(q4_0_v2)
TM_UNPACK_BLOCKS(q4_1)
TM_UNPACK_BLOCKS(q4_1_v2)
TM_UNPACK_BLOCKS(q5_0)
TM_UNPACK_BLOCKS(q5_1)
TM_UNPACK_BLOCKS(mxfp4)

TM_READER_MULTIPLY(multiply_plain, .scaling = TM_RUN_SCALES)
TM_READER_MULTIPLY(multiply_q4_0, .scaling = TM_RUN_SCALES, .centre = 8)
TM_READER_MULTIPLY(multiply_five_bits, .scaling = TM_RUN_SCALES, .centre = 16)

TM_INLINE tm_floats multiply_q4_1(const tm_lane_weights *w, const tm_lane_activations *x,
                                  tm_floats total) {
    return multiply_plain(w, x, tm_fma(tm_load_eight_floats(x->sum), w->minimum, total));
}

TM_INLINE tm_floats multiply_q5_1(const tm_lane_weights *w, const tm_lane_activations *x,
                                  tm_floats total) {
    return multiply_five_bits(w, x, tm_fma(tm_load_eight_floats(x->sum), w->minimum, total));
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
