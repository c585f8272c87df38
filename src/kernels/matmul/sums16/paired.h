// What the tile kernels of K types share. The two 16-bit halves of a lane belong to different
// groups of weights, so each gathers a whole group before one widening multiply applies both
// groups' factors. That halves the widenings, but the sums no longer fit for every activation. A
// unit for which they might not is called heavy, and its tile widens twice as often. That takes
// values whose mean magnitude is over half the largest, and gives the same integers.
#pragma once

#include "kernels/matmul/tile.h"

// Each pair of words is from A's bytes and from B's.
typedef struct tm_paired_activations {
    // Each 64 values are two runs A and B of 32, stored as A0 A1 B0 B1 A2 A3 B2 B3 and so on.
    _Alignas(64) int8_t codes[8][32];
    union {
        int16_t centring[8][2]; // -32 times the sums of codes[i]
        int16_t sums[8][2];     // or, in the second format, those themselves
    };
    int16_t run_sums[4][2];
    float scale;
    // A run's positive codes add up to more than 2184, or its negative ones: 15 * 2184 = 32760.
    bool has_heavy_run;
    // The magnitudes of a group's codes add up to more than 1023: 32 * 1023 = 32736.
    bool has_heavy_group;
} tm_paired_activations;

extern const tm_format TM_OWN(paired_format), TM_OWN(paired_sums_format);

// Takes 16 bytes at `at` from every row. Each half of v[i] gets bytes 4i and 4i + 1 of its four
// rows, then their bytes 4i + 2 and 4i + 3.
TM_INLINE void tm_load_byte_pairs(const uint8_t *const rows[TM_LANES], size_t at, tm_ints v[4]) {
    tm_load_rows(rows, at, v);
    const tm_ints a = tm_zip16_low(v[0], v[1]), b = tm_zip16_high(v[0], v[1]);
    const tm_ints c = tm_zip16_low(v[2], v[3]), d = tm_zip16_high(v[2], v[3]);
    v[0] = tm_zip32_low(a, c);
    v[1] = tm_zip32_high(a, c);
    v[2] = tm_zip32_low(b, d);
    v[3] = tm_zip32_high(b, d);
}

// Two steps of the panel, from vectors of runs A and B in the order of tm_load_byte_pairs.
TM_INLINE void tm_store_paired(tm_ints a, tm_ints b, tm_ints (*steps)[2], size_t side) {
    steps[0][side] = tm_zip16_low(a, b);
    steps[1][side] = tm_zip16_high(a, b);
}

// Bytes 2i and 2i + 1 of each lane, as its two 16-bit halves.
TM_INLINE tm_ints tm_spread_bytes(tm_ints lanes, size_t i) {
    static const int8_t firsts[16] = {0, -128, 1, -128, 4,  -128, 5,  -128,
                                      8, -128, 9, -128, 12, -128, 13, -128};
    return tm_look_up(lanes, tm_add8(tm_load_table(firsts), tm_set8((int8_t)(2 * i))));
}

// The centring of sums over two steps or four, which is too much to prepare for the few tiles that
// need it. That of each such part lies at its first step.
TM_INLINE void tm_find_centring(const int8_t *codes, size_t steps, int16_t bias,
                                int32_t centring[TM_UNIT / 4]) {
    TM_UNROLL for (size_t step = 0; step < TM_UNIT / 4; step += TM_LANES) {
        tm_ints sums = tm_products(tm_set8(1), tm_load(codes + 4 * step));
        sums = tm_add16(tm_even_lanes(sums, sums), tm_odd_lanes(sums, sums));
        sums = steps == 4 ? tm_add16(sums, tm_odd_lanes(sums, sums)) : tm_zip32_low(sums, sums);
        tm_store(centring + step, tm_mul16(sums, tm_set16((int16_t)-bias)));
    }
}

// Widens `sums` by their factors into `dots`.
TM_INLINE void tm_paired_widen(tm_ints sums[][2], const tm_ints factors[2], bool first,
                               tm_ints dots[][2], size_t rows) {
    TM_UNROLL for (int side = 0; side < 2; side++) {
        TM_UNROLL for (size_t row = 0; row < rows; row++) {
            sums[row][side] = tm_weigh(sums[row][side], factors[side]);
            TM_PIN(sums[row][side]);
        }
    }
    TM_UNROLL for (size_t i = 0; i < 2 * rows; i++) {
        tm_ints *dot = &dots[i / 2][i % 2], *sum = &sums[i / 2][i % 2];
        if (TM_ROOMY) *dot = tm_accumulate32(*dot, *sum);
        else *dot = first ? *sum : tm_add32(*sum, *dot);
    }
    tm_keep_in_memory(dots);
}

// Where `dots` stays in registers, starting it at zero costs less than a branch in the loop.
TM_INLINE void tm_paired_start(tm_ints dots[][2], size_t rows) {
    TM_UNROLL for (size_t i = 0; i < 2 * rows; i++) {
        if (TM_ROOMY) dots[i / 2][i % 2] = tm_set32(0);
    }
}

// Before `dots` is converted. Otherwise the loop carries it twice, once under each type.
TM_INLINE void tm_paired_finish(tm_ints dots[][2], size_t rows) {
    TM_UNROLL for (size_t i = 0; i < 2 * rows; i++) {
        if (TM_ROOMY) TM_PIN(dots[i / 2][i % 2]);
    }
}
