// q2_K, q3_K and q6_K, which have a factor for each 16 values: two in each lane. A half of a vector
// is a half of the block, and its lanes are the four runs.
#include "kernels/matmul/groups.h"
#include "kernels/matmul/readers/dot.h"

// From the sixteen signed bytes in each half, each lane's first factor and then its second.
TM_INLINE void spread_factors(tm_ints bytes, tm_ints factors[2]) {
    const tm_ints firsts = tm_set_eight(0, 0x02020202, 0x04040404, 0x06060606, //
                                        0x08080808, 0x0a0a0a0a, 0x0c0c0c0c, 0x0e0e0e0e);
    TM_UNROLL for (int8_t group = 0; group < 2; group++) {
        factors[group] =
            tm_sar_sums(tm_look_up(bytes, tm_add8(firsts, tm_set8(group))), TM_SUM_BITS - 8);
    }
}

// Odd lanes keep their pairs of bits two places up, which spares a shift of every vector. Their
// codes are then 4 times too large, and their scale makes up for it.
TM_INLINE void unpack_q2_k(tm_units units, tm_lane_weights *w) {
    const int low = 0x03030303, high = 0x0c0c0c0c;
    const tm_ints own_bits = tm_set_eight(low, high, low, high, low, high, low, high);
    TM_UNROLL for (size_t s = 0; s < 8; s += 4) {
        const size_t at = offsetof(tm_q2_k, pairs) + 4 * s;
        const tm_ints bytes = tm_unit_halves(units, at, at + 32);
        TM_UNROLL for (int i = 0; i < 4; i++) {
            w->codes[s + (size_t)i] = tm_and(tm_spread_two(bytes, tm_shr16(bytes, 4), i), own_bits);
        }
    }
    static const int8_t words[32] = {0, -1, 1, -1, 2,  -1, 3,  -1, 4,  -1, 5,  -1, 6,  -1, 7,  -1,
                                     8, -1, 9, -1, 10, -1, 11, -1, 12, -1, 13, -1, 14, -1, 15, -1};
    static const float undone[8] = {1, 0.25F, 1, 0.25F, 1, 0.25F, 1, 0.25F};
    const tm_ints groups = tm_unit_sixteens(units, offsetof(tm_q2_k, groups));
    spread_factors(tm_low_nibbles(groups), w->factors);
    w->minimums = tm_shr16(tm_look_up(groups, tm_load_eight(words)), 4);
    const tm_floats scales = tm_unit_f16_pairs(units, offsetof(tm_q2_k, scale));
    w->scale = tm_mulf(tm_spread_floats(scales, 0), tm_load_eight_floats(undone));
    w->minimum = tm_spread_floats(scales, 1);
}

TM_INLINE tm_ints q3_k_factors(tm_units units) {
    static const int8_t low_order[16] = {4, 5, 6, 7, 8, 9, 10, 11, 4, 5, 6, 7, 8, 9, 10, 11};
    // From four bytes early, since the block ends too soon.
    const tm_ints bytes = tm_unit_sixteens(units, offsetof(tm_q3_k, factor_lows) - 4);
    const tm_ints lows = tm_shr32_each(tm_look_up(bytes, tm_load_table(low_order)),
                                       tm_set_eight(0, 0, 4, 4, 0, 0, 4, 4));
    const tm_ints highs = tm_shr32_each(tm_spread(bytes, 3), tm_set_eight(0, 2, 4, 6, 0, 2, 4, 6));
    return tm_add8(tm_or(tm_low_nibbles(lows), tm_move_bits(highs, 0, 4, 0x30)), tm_set8(-32));
}

// The third bits join their pairs first, as the nibbles of runs 0 and 2 and those of 1 and 3.
TM_INLINE void unpack_q3_k(tm_units units, tm_lane_weights *w) {
    static const int8_t even_tops[16] = {0, 4, 0, 4, 64, 68, 64, 68, 0, 4, 0, 4, 64, 68, 64, 68};
    static const int8_t odd_tops[16] = {0, 0, 4, 4, 0, 0, 4, 4, 64, 64, 68, 68, 64, 64, 68, 68};
    TM_UNROLL for (size_t s = 0; s < 8; s += 4) {
        const size_t at = offsetof(tm_q3_k, pairs) + 4 * s;
        const tm_ints pairs = tm_unit_halves(units, at, at + 32);
        const tm_ints thirds = tm_low_nibbles(
            tm_shr32_each(tm_unit_sixteens(units, 4 * s), tm_set_eight(0, 0, 0, 0, 4, 4, 4, 4)));
        const tm_ints even =
            tm_or(tm_move_bits(pairs, 0, 0, 0x33), tm_look_up(tm_load_table(even_tops), thirds));
        const tm_ints odd =
            tm_or(tm_move_bits(pairs, 2, 0, 0x33), tm_look_up(tm_load_table(odd_tops), thirds));
        TM_UNROLL for (size_t i = 0; i < 4; i += 2) {
            const tm_ints first = i ? tm_zip32_high(even, odd) : tm_zip32_low(even, odd);
            w->codes[s + i] = tm_low_nibbles(tm_zip64_low(first, tm_shr16(first, 4)));
            w->codes[s + i + 1] = tm_low_nibbles(tm_zip64_high(first, tm_shr16(first, 4)));
        }
    }
    spread_factors(q3_k_factors(units), w->factors);
    w->scale = tm_spread_floats(tm_unit_f16_pairs(units, offsetof(tm_q3_k, scale) - 2), 1);
}

TM_INLINE void unpack_q6_k(tm_units units, tm_lane_weights *w) {
    TM_UNROLL for (size_t s = 0; s < 8; s += 4) {
        const size_t at = 4 * s, pairs = offsetof(tm_q6_k, pairs) + at;
        tm_join_six_bits(tm_unit_halves(units, at, at + 64),
                         tm_unit_halves(units, at + 32, at + 96),
                         tm_unit_halves(units, pairs, pairs + 32), &w->codes[s]);
        tm_transpose_halves(&w->codes[s]);
    }
    spread_factors(tm_unit_sixteens(units, offsetof(tm_q6_k, factors)), w->factors);
    w->scale = tm_spread_floats(tm_unit_f16_pairs(units, offsetof(tm_q6_k, scale) - 2), 1);
}

TM_READER_MULTIPLY(multiply_q3_k, .scaling = TM_GROUP_FACTORS, .centre = 4)
TM_READER_MULTIPLY(multiply_q6_k, .scaling = TM_GROUP_FACTORS, .centre = 32)

TM_INLINE tm_floats multiply_q2_k(const tm_lane_weights *w, const tm_lane_activations *x,
                                  tm_floats total) {
    const tm_floats minimums =
        tm_to_floats(tm_word_products(w->minimums, tm_load_eight(x->group_sums)));
    const tm_floats value = tm_multiply_groups((tm_reader){.scaling = TM_GROUP_FACTORS}, w, x);
    return tm_fma(tm_fnma(minimums, w->minimum, value), tm_load_eight_floats(x->scale), total);
}

TM_LANE_DOT_KERNEL(q2_k, TUNEMUL_Q2_K, 1, lane_format, 8, multiply_q2_k);
TM_LANE_DOT_KERNEL(q3_k, TUNEMUL_Q3_K, 1, lane_format, 8, multiply_q3_k);
TM_LANE_DOT_KERNEL(q6_k, TUNEMUL_Q6_K, 1, lane_format, TM_EIGHTS > 1 ? 12 : 8, multiply_q6_k);
