// The thin layer over which kernels are written once, and compiled for each instruction set.
//
// tm_ints and tm_floats have TM_LANES lanes of 32 bits. Eight lanes are an "eight", of which a
// vector has TM_EIGHTS, and four are a "half". Shuffles stay within a half. A file that defines
// TM_EIGHT_LANES first gets one eight on every instruction set, and with it the last two rows.
//
//   tm_look_up(table, i)          Bytes i of the same half; 0 where i is negative
//   tm_spread(v, s)               Lane s of each half, in all four
//   tm_spread_two(a, b, s)        That lane of a twice, then of b
//   tm_even_lanes, tm_odd_lanes   Those of a's half, then those of b's
//   tm_pack16(a, b)               The words of a's half and then of b's, all below 256, as bytes
//   tm_greater8(a, b)             -1 in each byte where a's is the greater, signed
//   tm_cross_halves(a, b, out)    Of each eight: a's low half and b's high; a's high and b's low
//   tm_add8_where(v, t, bits, a)  Adds a's bytes where t has any of `bits`, which are below 128
//   tm_load_eight(at)             The same eight lanes in each eight
//   tm_load_halves(from)          Each half from its own address
//   tm_unit_*(units, at)          Each eight from its own unit: 32 bytes, 16 twice, or two f16
//   tm_gather_fours(rows, at)     Each lane from its own row
//   tm_gather_entries(table, i)   Each lane from its own index
//   tm_leading_f16(blocks)        The first f16 of each block, where each eight are consecutive
//   tm_byte_products(a, b)        Unsigned by signed bytes, each two added in 16 bits
//   tm_word_products(a, b)        Signed words, each two added in 32 bits
//   tm_products(codes, x)         Bytes multiplied into sums of TM_SUM_BITS; see TM_CODE_BIAS
//   tm_add_products(s, codes, x)  Those added to s, or with tm_first_products to a copy of it
//   tm_add_weighed(t, sums, f)    t + sums * f, of the low TM_WEIGHED_BITS; f has no others
//   tm_maxf(a, b)                 b where a is a NaN
//   tm_zero_below(v, t, limit)    v, or 0 where t is below the limit
//   tm_accumulate(sum, a, b)      sum + a * b, in the register of `sum`
//   tm_accumulate_pairs(s, a, b)  The same with two bf16 in a lane, if TM_LANE_VALUES is 2
//   tm_round_to_bf16(x)           Two vectors of values as one of such pairs
//   TM_PIN(v)                     Fixes v in a register. Compilers otherwise regroup chains of adds
//                                 into trees that spill, and load a shared operand for each use
//   tm_quantize(x, factor)        32 values times the factor
//   tm_largest_lane, tm_abs8, tm_load_signed_bytes
#pragma once

#if defined(__aarch64__) && !defined(TM_EMULATED)
#include "simd/arm.h"
#else
#include "simd/x86.h"
#endif

// The name of this instruction set's copy of something.
#define TM_OWN(name) TM_JOIN_NAME(TM_TARGET, name)
#define TM_JOIN_NAME(target, name) TM_JOINED_NAME(target, name)
#define TM_JOINED_NAME(target, name) tm_##target##_##name

enum { TM_HAS_VNNI = TM_SUM_BITS == 32 && TM_CODE_BIAS != 0 };

// No Arm core is asked for weights directly, so its loops are spared the test.
#if defined(__aarch64__)
#define tm_asks_directly(directly) ((void)(directly), false)
#else
#define tm_asks_directly(directly) (directly)
#endif

// Sums of products: two of 16 bits in each lane, or one of 32.
#if TM_SUM_BITS == 16
#define tm_set_sums tm_set16
#define tm_add_sums tm_add16
#define tm_mul_sums tm_mul16
#define tm_weigh tm_word_products
#define tm_lane_totals(sums) tm_word_products(sums, tm_set16(1))
#define tm_sar_sums tm_sar16
#else
TM_INLINE tm_ints tm_first_products(tm_ints start, tm_ints codes, tm_ints x) {
    return tm_add_products(start, codes, x);
}

#define tm_set_sums tm_set32
#define tm_add_sums tm_add32
#define tm_mul_sums tm_mul32
#define tm_weigh tm_mul32
#define tm_lane_totals(sums) (sums)
#define tm_sar_sums tm_sar32
#endif

TM_INLINE tm_floats tm_widen(tm_ints sums) { return tm_to_floats(tm_lane_totals(sums)); }

TM_INLINE tm_ints tm_broadcast_bytes(const void *four) { return tm_set32((int)tm_load_u32(four)); }
TM_INLINE tm_floats tm_load_eight_floats(const float *at) {
    return tm_as_floats(tm_load_eight(at));
}

// The same 16 bytes in each half.
TM_INLINE tm_ints tm_load_table(const int8_t table[16]) {
    const uint8_t *bytes = (const uint8_t *)table;
    const int a = (int)tm_load_u32(bytes), b = (int)tm_load_u32(bytes + 4);
    const int c = (int)tm_load_u32(bytes + 8), d = (int)tm_load_u32(bytes + 12);
    return tm_set_eight(a, b, c, d, a, b, c, d);
}

TM_INLINE tm_floats tm_spread_floats(tm_floats v, int s) {
    return tm_as_floats(tm_spread(tm_as_ints(v), s));
}

TM_INLINE tm_ints tm_low_nibbles(tm_ints bytes) { return tm_and(bytes, tm_set8(15)); }

// Bits `from` onwards of each byte, moved to the bits of `mask`, whose lowest is `to`.
TM_INLINE tm_ints tm_move_bits(tm_ints bytes, int from, int to, int8_t mask) {
#if defined(TM_SHIFTS_BYTES)
    if (to == 0 && mask == 0xff >> from) return tm_shr8(bytes, from);
#endif
    if (from != to) bytes = from > to ? tm_shr16(bytes, from - to) : tm_shl16(bytes, to - from);
    return tm_and(bytes, tm_set8(mask));
}

TM_INLINE tm_ints tm_high_nibbles(tm_ints bytes) { return tm_move_bits(bytes, 4, 0, 15); }

// Transposes the 4 x 4 lanes of each half.
TM_INLINE void tm_transpose_halves(tm_ints v[4]) {
    const tm_ints a = tm_zip32_low(v[0], v[1]), b = tm_zip32_high(v[0], v[1]);
    const tm_ints c = tm_zip32_low(v[2], v[3]), d = tm_zip32_high(v[2], v[3]);
    v[0] = tm_zip64_low(a, c);
    v[1] = tm_zip64_high(a, c);
    v[2] = tm_zip64_low(b, d);
    v[3] = tm_zip64_high(b, d);
}

// 16 bytes at `at` of every row: half h of v[r] gets those of row 4h + r.
TM_INLINE void tm_load_rows(const uint8_t *const rows[TM_LANES], size_t at, tm_ints v[4]) {
    TM_UNROLL for (int r = 0; r < 4; r++) {
        const uint8_t *from[2 * TM_EIGHTS];
        TM_UNROLL for (int h = 0; h < 2 * TM_EIGHTS; h++) from[h] = rows[4 * h + r] + at;
        v[r] = tm_load_halves(from);
    }
}

// Lane r of v[s] gets bytes 4s to 4s + 3 of those 16.
TM_INLINE void tm_load_transposed(const uint8_t *const rows[TM_LANES], size_t at, tm_ints v[4]) {
    tm_load_rows(rows, at, v);
    tm_transpose_halves(v);
}

// The f16 at `at` of each row, which may be the row's last bytes but not its first.
TM_INLINE tm_floats tm_gather_f16(const uint8_t *const rows[TM_LANES], size_t at) {
    tm_floats firsts, seconds;
    tm_split_f16(tm_gather_fours(rows, at - 2), &firsts, &seconds);
    return seconds;
}

// In each eight, the sum of a's halves and then that of b's.
TM_INLINE tm_floats tm_join_halves(tm_floats a, tm_floats b) {
    tm_ints crossed[2];
    tm_cross_halves(tm_as_ints(a), tm_as_ints(b), crossed);
    return tm_addf(tm_as_floats(crossed[0]), tm_as_floats(crossed[1]));
}

// Lane i of each eight gets the sum of that eight of v[i * stride].
TM_INLINE tm_floats tm_sum_eights(const tm_floats *v, int stride) {
    tm_floats fours[2];
    TM_UNROLL for (int f = 0; f < 2; f++) {
        tm_ints twos[2];
        TM_UNROLL for (int t = 0; t < 2; t++) {
            const tm_ints a = tm_as_ints(v[(4 * f + 2 * t) * stride]);
            const tm_ints b = tm_as_ints(v[(4 * f + 2 * t + 1) * stride]);
            twos[t] = tm_as_ints(
                tm_addf(tm_as_floats(tm_zip32_low(a, b)), tm_as_floats(tm_zip32_high(a, b))));
        }
        fours[f] = tm_addf(tm_as_floats(tm_zip64_low(twos[0], twos[1])),
                           tm_as_floats(tm_zip64_high(twos[0], twos[1])));
    }
    return tm_join_halves(fours[0], fours[1]);
}
