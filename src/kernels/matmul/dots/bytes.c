// Types whose codes use all eight bits.
#include "kernels/matmul/dots/dot.h"

TM_UNPACK_BLOCKS(q8_0)
TM_UNPACK_BLOCKS(q8_0_v2)
TM_UNPACK_BLOCKS(iq4_nl)

TM_INLINE void unpack_iq4_xs(tm_units units, tm_lane_weights *w) {
    const uint8_t *addresses[TM_LANES];
    tm_read_iq4_codes(tm_find_blocks(units, 16, addresses), offsetof(tm_iq4_xs, nibbles), w->codes);
    const tm_ints header = tm_unit_sixteens(units, 0);
    w->scale = tm_mulf(tm_spread_floats(tm_unit_f16_pairs(units, 0), 0),
                       tm_iq4_xs_factors(tm_spread(header, 0), tm_spread(header, 1),
                                         tm_set_eight(0, 1, 2, 3, 4, 5, 6, 7)));
}

#if TM_SUM_BITS == 16
#include "kernels/matmul/sums16/quad.h"
#define FORMAT quad_lane_format

TM_INLINE tm_ints find_dots(const tm_lane_weights *w, const tm_lane_activations *x, bool heavy) {
    tm_ints dots;
    // Compilers otherwise move the multiplies of both ways before the branch, and spill.
    if (heavy) __asm__("" : "+r"(x));
    TM_UNROLL for (int s = 0; s < 4; s++) {
        const tm_ints first = tm_products(w->codes[s], tm_load_eight(x->codes[2 * s]));
        const tm_ints second = tm_products(w->codes[s + 4], tm_load_eight(x->codes[2 * s + 1]));
        const tm_ints steps = tm_load_eight(x->steps[s]);
        const tm_ints wide = heavy ? tm_add32(tm_weigh(first, tm_heavy_steps(steps, 0)),
                                              tm_weigh(second, tm_heavy_steps(steps, 1)))
                                   : tm_weigh(tm_add16(first, second), steps);
        dots = s > 0 ? tm_add32(dots, wide) : wide;
        TM_PIN(dots);
    }
    return dots;
}

TM_INLINE tm_floats multiply(const tm_lane_weights *w, const tm_lane_activations *x,
                             tm_floats total) {
    const tm_ints dots =
        __builtin_expect(x->steps[0][0][0] < 0, 0) ? find_dots(w, x, true) : find_dots(w, x, false);
    const tm_floats value =
        tm_fma(tm_to_floats(dots), tm_load_eight_floats(x->scale), tm_load_eight_floats(x->offset));
    return tm_fma(value, w->scale, total);
}
#else
#define FORMAT lane_format

TM_INLINE tm_floats multiply(const tm_lane_weights *w, const tm_lane_activations *x,
                             tm_floats total) {
    const tm_ints centring =
        tm_mul32(tm_load_eight(x->block_centring), tm_set32(TM_CODE_BIAS / 16));
    const tm_floats dots = tm_widen(tm_lane_products(w, x, 0, 8, &centring));
    return tm_fma(tm_mulf(dots, tm_load_eight_floats(x->scale)), w->scale, total);
}
#endif

#define KERNEL(type, type_id, blocks)                                                              \
    TM_LANE_DOT_KERNEL(type, type_id, blocks, FORMAT, 16, multiply)

KERNEL(q8_0, TUNEMUL_Q8_0, 8);
KERNEL(q8_0_v2, TUNEMUL_Q8_0_V2, 8);
KERNEL(iq4_nl, TUNEMUL_IQ4_NL, 8);
KERNEL(iq4_xs, TUNEMUL_IQ4_XS, 1);
