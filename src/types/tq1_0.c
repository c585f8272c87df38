#include "types/type.h"

// 256 weights, each (code - 1) * scale. A byte is a fraction of 256 whose digits in base 3 are
// codes. Each array gives the first digit of all its bytes, then the second, and so on.
typedef struct tm_tq1_0 {
    uint8_t first_fives[32], more_fives[16], fours[4];
    tm_half scale;
} tm_tq1_0;

#if !defined(TM_READER_HEADER)
static float *decode_digits(const uint8_t *bytes, int count, int digits, float scale,
                            float *values) {
    for (int power = 1; digits > 0; digits--, power *= 3)
        for (int i = 0; i < count; i++)
            *values++ = (float)(((bytes[i] * power & 255) * 3 >> 8) - 1) * scale;
    return values;
}

static void decode(const void *restrict blocks, int64_t count, float *restrict values) {
    for (const tm_tq1_0 *block = blocks; count > 0; count--, block++) {
        const float scale = tm_half_value(&block->scale);
        float *next = decode_digits(block->first_fives, 32, 5, scale, values);
        next = decode_digits(block->more_fives, 16, 5, scale, next);
        values = decode_digits(block->fours, 4, 4, scale, next);
    }
}

const tm_type tm_type_tq1_0 = {
    .id = TUNEMUL_TQ1_0,
    .name = "tq1_0",
    .block_values = 256,
    .block_bytes = sizeof(tm_tq1_0),
    .decode = decode,
    .floats = {TM_HALF_FIELD(tm_tq1_0, scale, -6)},
};
#else
#include TM_READER_HEADER

// Fractions are kept less 128, so that signed comparisons order them. Tripling keeps that so.
TM_INLINE tm_ints triple(tm_ints fractions) {
    return tm_add8(tm_add8(fractions, fractions), fractions);
}

// 2, less one for each of the thirds that the fraction is below.
TM_INLINE tm_ints first_digits(tm_ints fractions) {
    const tm_ints below = tm_add8(tm_greater8(tm_set8(86 - 128), fractions),
                                  tm_greater8(tm_set8(171 - 128), fractions));
    return tm_add8(below, tm_set8(2));
}

// Each byte times its lane's power, modulo 256.
TM_INLINE tm_ints multiply_bytes(tm_ints bytes, tm_ints powers) {
    const tm_ints words = tm_or(powers, tm_shl32(powers, 16));
    return tm_or(tm_and(tm_mul16(bytes, words), tm_set16(255)),
                 tm_mul16(tm_and(bytes, tm_set16(-256)), words));
}

TM_INLINE void read_unit(tm_units units, tm_lane_weights *w) {
    const tm_ints middle = tm_set8(-128);
    tm_ints fractions = tm_xor(tm_unit_eights(units, 0), middle);
    TM_UNROLL for (int run = 0; run < 5; run++, fractions = triple(fractions)) {
        w->codes[run] = first_digits(fractions);
    }
    const tm_ints more = tm_xor(tm_unit_sixteens(units, offsetof(tm_tq1_0, more_fives)), middle);
    const tm_ints fours = tm_spread(tm_unit_sixteens(units, offsetof(tm_tq1_0, fours) - 12), 3);
    tm_ints runs[2];
    tm_cross_halves(more, triple(more), runs);
    w->codes[5] = first_digits(runs[0]);
    w->codes[6] = first_digits(triple(triple(runs[0])));
    tm_cross_halves(more, tm_xor(fours, middle), runs);
    w->codes[7] = first_digits(multiply_bytes(runs[0], tm_set_eight(81, 81, 81, 81, 1, 3, 9, 27)));
    w->scale = tm_unit_scale(units, offsetof(tm_tq1_0, scale));
}

TM_READER(tq1_0, TUNEMUL_TQ1_0, 1, TM_ONE_SCALE, 1, 1, NULL);
#endif
