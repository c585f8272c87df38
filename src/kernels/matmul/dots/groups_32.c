// q4_K and q5_K. Each byte holds codes of two groups, so the bytes are transposed before their
// nibbles are split, which halves the shuffles. An eight's halves are then the first and last 16
// values of four groups: codes[0..3] of groups 0, 2, 4 and 6, and codes[4..7] of 1, 3, 5 and 7.
// Scales are in that order.
#include "kernels/matmul/dots/dot.h"
#include "types/q5_k.h"

// A six-bit field lies in one byte or, from group 4 on, in two. With those side by side and masked,
// one multiply lines their bits up: a lane gets 4 times its factor, then 16 times its minimum.
// Returns the lanes, and sets the minimums and the quarter of the block's scale.
TM_INLINE tm_ints unpack_scales(tm_units units, tm_lane_weights *w) {
    static const int8_t order[32] = {4, -1, 8, -1, 6, -1, 10, -1, 12, 4, 12, 8, 14, 6, 14, 10,
                                     5, -1, 9, -1, 7, -1, 11, -1, 13, 5, 13, 9, 15, 7, 15, 11};
    static const int8_t masks[16] = {63, 0,   63,  0,   63, 0,   63,  0,
                                     15, -64, -16, -64, 15, -64, -16, -64};
    static const int8_t lifts[16] = {4, 0, 16, 0, 4, 0, 16, 0, 4, 1, 1, 4, 4, 1, 1, 4};
    static const float undone[8] = {0.25F, 0.0625F, 0.25F, 0.0625F, 0.25F, 0.0625F, 0.25F, 0.0625F};
    const tm_ints bytes = tm_look_up(tm_unit_sixteens(units, 0), tm_load_eight(order));
    const tm_ints fields =
        tm_byte_products(tm_and(bytes, tm_load_table(masks)), tm_load_table(lifts));
    const tm_floats scales = tm_mulf(tm_unit_f16_pairs(units, 0), tm_load_eight_floats(undone));
    w->scale = tm_spread_floats(scales, 0);
    w->minimum = tm_mulf(tm_to_floats(tm_shr32(fields, 16)), tm_spread_floats(scales, 1));
    return fields;
}

TM_INLINE void join_factors(tm_ints fields, tm_lane_weights *w) {
    w->scale = tm_mulf(w->scale, tm_to_floats(tm_and(fields, tm_set32(0xffff))));
}

TM_INLINE void unpack_nibbles(tm_units units, size_t at, tm_lane_weights *w) {
    tm_ints runs[4];
    TM_UNROLL for (size_t r = 0; r < 4; r++) runs[r] = tm_unit_eights(units, at + 32 * r);
    tm_transpose_halves(runs);
    tm_split_nibble_vectors(runs, w->codes);
}

// With 16-bit sums, the multiply that widens them applies the factors.
TM_INLINE void unpack_q4_k(tm_units units, tm_lane_weights *w) {
    static const int8_t firsts[16] = {0, 1, 0, 1, 4, 5, 4, 5, 8, 9, 8, 9, 12, 13, 12, 13};
    unpack_nibbles(units, offsetof(tm_q4_k, nibbles), w);
    const tm_ints fields = unpack_scales(units, w);
    if (TM_SUM_BITS == 16) w->factors[0] = tm_look_up(fields, tm_load_table(firsts));
    else join_factors(fields, w);
}

// Lane r of a half has runs 2r and 2r + 1, whose fifth bits are those bits of each byte.
TM_INLINE void unpack_q5_k(tm_units units, tm_lane_weights *w) {
    unpack_nibbles(units, offsetof(tm_q5_k, nibbles), w);
    const tm_ints bits = tm_unit_eights(units, offsetof(tm_q5_k, fifth_bits));
    const tm_ints shifts = tm_set_eight(0, 2, 0, 2, 0, 2, 0, 2);
    TM_UNROLL for (int s = 0; s < 8; s++) {
        const tm_ints own = tm_shr32_each(tm_spread_two(tm_shl16(bits, 4), bits, s % 4),
                                          tm_add32(shifts, tm_set32(s / 4)));
        w->codes[s] = tm_or(w->codes[s], tm_and(own, tm_set8(16)));
    }
    join_factors(unpack_scales(units, w), w);
}

// 16 products of four bits fit in a 16-bit sum, 16 * 15 * 127 = 30480, but only 8 of five.
TM_INLINE tm_floats multiply(bool five_bits, const tm_lane_weights *w, const tm_lane_activations *x,
                             tm_floats total) {
    tm_ints even = tm_lane_products(w, x, 0, 4, NULL), odd = tm_lane_products(w, x, 4, 4, NULL);
    tm_ints crossed[2], dots;
    if (five_bits || TM_SUM_BITS == 32) {
        tm_cross_halves(tm_lane_totals(even), tm_lane_totals(odd), crossed);
        dots = tm_add32(crossed[0], crossed[1]);
    } else {
        tm_cross_halves(even, odd, crossed);
        dots = tm_weigh(tm_add_sums(crossed[0], crossed[1]), w->factors[0]);
    }
    return tm_fma(tm_mulf(tm_to_floats(dots), tm_load_eight_floats(x->scale)), w->scale,
                  tm_fnma(tm_load_eight_floats(x->sum), w->minimum, total));
}

TM_INLINE tm_floats multiply_q4_k(const tm_lane_weights *w, const tm_lane_activations *x,
                                  tm_floats total) {
    return multiply(false, w, x, total);
}

TM_INLINE tm_floats multiply_q5_k(const tm_lane_weights *w, const tm_lane_activations *x,
                                  tm_floats total) {
    return multiply(true, w, x, total);
}

TM_LANE_DOT_KERNEL(q4_k, TUNEMUL_Q4_K, 1, run_lane_format, 8, multiply_q4_k);
TM_LANE_DOT_KERNEL(q5_k, TUNEMUL_Q5_K, 1, run_lane_format, 9, multiply_q5_k);
