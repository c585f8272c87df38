// What readers build on: bit fields, and looking up the entries of codebooks.
#pragma once

#include "kernels/matmul/readers/reader.h"

// The f16 at `at`, in every lane. It is the unit's first field or its last.
TM_INLINE tm_floats tm_unit_scale(tm_units units, size_t at) {
    return at == 0 ? tm_spread_floats(tm_unit_f16_pairs(units, 0), 0)
                   : tm_spread_floats(tm_unit_f16_pairs(units, at - 2), 1);
}

// Byte i of each lane, in all four.
TM_INLINE tm_ints tm_copy_byte(tm_ints lanes, size_t i) {
    const int a = 0x01010101 * (int)i, b = a + 0x04040404, c = b + 0x04040404, d = c + 0x04040404;
    return tm_look_up(lanes, tm_set_eight(a, b, c, d, a, b, c, d));
}

// Lane b gets four copies of byte `first` + b of the 16.
TM_INLINE tm_ints tm_byte_of_each_lane(tm_ints sixteen, int first) {
    const int step = 0x01010101, a = step * first;
    return tm_look_up(sixteen, tm_set_eight(a, a + step, a + 2 * step, a + 3 * step, a + 4 * step,
                                            a + 5 * step, a + 6 * step, a + 7 * step));
}

// Lane b gets two copies of word b of the 16 bytes.
TM_INLINE tm_ints tm_word_of_each_lane(tm_ints sixteen) {
    return tm_look_up(sixteen, tm_set_eight(0x01000100, 0x03020302, 0x05040504, 0x07060706,
                                            0x09080908, 0x0b0a0b0a, 0x0d0c0d0c, 0x0f0e0f0e));
}

// A byte for each bit of each lane's sth nibble: `value` where that is set.
TM_INLINE tm_ints tm_bits_to_bytes(tm_ints bits, size_t s, int8_t value) {
    return tm_add8_where(tm_set32(0), tm_copy_byte(s % 2 ? tm_shr16(bits, 4) : bits, s / 2),
                         tm_set32(0x08040201), tm_set8(value));
}

// A byte for each two bits of the byte of which each lane has four copies.
TM_INLINE tm_ints tm_pairs_to_bytes(tm_ints copies) {
    const tm_ints nibbles = tm_shr16(tm_mul16(copies, tm_set32(0x00010010)), 12);
    return tm_and(tm_mul16(nibbles, tm_set16(0x41)), tm_set8(3));
}

// 2 * factor + 1, from a factor in each lane.
TM_INLINE tm_ints tm_odd_factors(tm_ints factors) {
    if (TM_SUM_BITS == 16) factors = tm_or(factors, tm_shl32(factors, 16));
    return tm_add_sums(tm_add_sums(factors, factors), tm_set_sums(1));
}

// Both odd factors of each run, from the nibbles of the eight bytes at `first` of the 16.
TM_INLINE void tm_read_nibble_factors(tm_ints sixteen, int first, tm_lane_weights *w) {
    const tm_ints doubled = tm_shr16(tm_byte_of_each_lane(sixteen, first), 3);
    const tm_ints mask = tm_set_sums(30), one = tm_set_sums(1);
    w->factors[0] = tm_or(tm_and(tm_shr16(doubled, 4), mask), one);
    w->factors[1] = tm_or(tm_and(doubled, mask), one);
}

// ---- Codebooks, as types/codebooks.h has them. ----

// The entries whose indices are the bytes at `at` of each run, where runs lie `apart`. Indices
// are loaded two at a time from an even offset, since loads are what the look-ups run short of.
TM_INLINE tm_ints tm_entries_by_bytes(const uint32_t *book, tm_units units, size_t at,
                                      size_t apart) {
    size_t indices[TM_LANES];
    TM_UNROLL for (size_t b = 0; b < TM_LANES; b++) {
        const size_t two = tm_load_u16(units[b / 8] + at / 2 * 2 + b % 8 * apart);
        indices[b] = at % 2 ? two >> 8 : two & 255;
    }
    return tm_gather_entries(book, indices);
}

// From a byte of each for every index.
TM_INLINE void tm_join_indices(tm_ints lows, tm_ints highs, tm_indices *indices) {
    tm_store(indices->words[0], tm_zip8_low(lows, highs));
    tm_store(indices->words[1], tm_zip8_high(lows, highs));
}

// The entry of each run's ith index.
TM_INLINE tm_ints tm_entries_by_words(const uint32_t *book, const tm_indices *indices, size_t i) {
    size_t own[TM_LANES];
    TM_UNROLL for (size_t b = 0; b < TM_LANES; b++) {
        const size_t two = tm_load_u32(&indices->words[b / 2 % 2][b / 4][b % 2][i / 2 * 2]);
        own[b] = i % 2 ? two >> 16 : two & 0xffff;
    }
    return tm_gather_entries(book, own);
}

// As tm_complete_signs, for each byte.
TM_INLINE tm_ints tm_add_eighth_signs(tm_ints sevens) {
    static const int8_t parities[16] = {0,    -128, -128, 0,    -128, 0,    0,    -128,
                                        -128, 0,    0,    -128, 0,    -128, -128, 0};
    const tm_ints folded = tm_low_nibbles(tm_xor(sevens, tm_shr16(sevens, 4)));
    return tm_or(sevens, tm_look_up(tm_load_table(parities), folded));
}

// Each lane's 32 signs, from its four fields of seven bits.
TM_INLINE tm_ints tm_signs_of_sevens(tm_ints bits) {
    const tm_ints words =
        tm_or(tm_and(bits, tm_set32(0x3fff)), tm_and(tm_shl32(bits, 2), tm_set32(0x3fff0000)));
    return tm_add_eighth_signs(tm_add16(words, tm_and(words, tm_set16(0x3f80))));
}

// The signs of each lane's ith byte, where an entry of eight has room for them. A multiply takes
// four at a time there.
TM_INLINE tm_ints tm_sign_nibbles(tm_ints signs, size_t i) {
    const tm_ints fours = tm_and(tm_copy_byte(signs, i), tm_set32(0x00cc0033));
    return tm_and(tm_mul16(fours, tm_set32(0x01020408)), tm_set8((int8_t)0x88));
}

// Likewise those of its sth nibble, for an entry of four.
TM_INLINE tm_ints tm_sign_bytes(tm_ints signs, size_t s) {
    const tm_ints fours = tm_and(tm_copy_byte(signs, s / 2), tm_set32(0x00cc0033));
    const tm_ints spread = tm_mul16(fours, tm_set32(0x01020408));
    return tm_and(s % 2 ? tm_shr16(spread, 4) : spread, tm_set8(8));
}

TM_INLINE tm_ints tm_code_table(const int8_t levels[16], int8_t centre) {
    return tm_add8(tm_load_table(levels), tm_set8(centre));
}

TM_INLINE void tm_expand_entries(tm_ints entries, tm_ints table, tm_ints codes[2]) {
    codes[0] = tm_look_up(table, tm_low_nibbles(entries));
    codes[1] = tm_look_up(table, tm_high_nibbles(entries));
}
