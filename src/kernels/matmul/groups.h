// Reading the K types for tile kernels, one row into each lane. A block is two halves, each of four
// runs of 32 codes, and a run is two groups of 16.
#pragma once

#include "kernels/matmul.h"
#include "simd/vector.h"
#include "types/q2_k.h"
#include "types/q3_k.h"
#include "types/q5_k.h"
#include "types/q6_k.h"

// Brings 16 bytes of each row into four vectors, in whatever order the kernel wants them.
typedef void tm_sixteen_loader(const uint8_t *const rows[TM_LANES], size_t at, tm_ints v[4]);

// Sets runs[i][run] from the loader's ith vector, for one group of each run of a half. `at` is the
// block's offset, or 16 more for the runs' second groups.
typedef void tm_codes_reader(const uint8_t *const rows[TM_LANES], size_t at, size_t half,
                             tm_sixteen_loader load, tm_ints runs[4][4]);

// Item j has a signed byte for each of groups 4j to 4j + 3, or for q4_K and q5_K runs.
typedef struct tm_group_scales {
    tm_ints factors[4], minimums[4];
    tm_floats scale, minimum_scale;
} tm_group_scales;

TM_INLINE tm_ints tm_signed_byte(const tm_ints bytes[4], size_t index) {
    return tm_sar32(tm_shl32(bytes[index / 4], 24 - (int)(index % 4) * 8), 24);
}

typedef void tm_scales_reader(const uint8_t *const rows[TM_LANES], size_t at, tm_group_scales *out);

// A byte has one bit for each run. This brings that of a half's first run to the bottom.
TM_INLINE void tm_add_top_bits(const uint8_t *const rows[TM_LANES], size_t at, size_t half,
                               tm_sixteen_loader load, int place, tm_ints runs[4][4]) {
    tm_ints bits[4];
    load(rows, at, bits);
    TM_UNROLL for (int i = 0; i < 16; i++) {
        const tm_ints own = tm_shr16(bits[i / 4], 4 * (int)half);
        runs[i / 4][i % 4] =
            tm_or(runs[i / 4][i % 4], tm_move_bits(own, i % 4, place, (int8_t)(1 << place)));
    }
}

TM_INLINE void tm_read_pairs(const uint8_t *const rows[TM_LANES], size_t at, tm_sixteen_loader load,
                             tm_ints runs[4][4]) {
    tm_ints pairs[4];
    load(rows, at, pairs);
    TM_UNROLL for (int i = 0; i < 16; i++) {
        runs[i / 4][i % 4] = tm_move_bits(pairs[i / 4], i % 4 * 2, 0, 3);
    }
}

TM_INLINE void tm_codes_q2_k(const uint8_t *const rows[TM_LANES], size_t at, size_t half,
                             tm_sixteen_loader load, tm_ints runs[4][4]) {
    tm_read_pairs(rows, at + offsetof(tm_q2_k, pairs) + 32 * half, load, runs);
}

TM_INLINE void tm_scales_q2_k(const uint8_t *const rows[TM_LANES], size_t at,
                              tm_group_scales *out) {
    tm_ints groups[4];
    tm_load_transposed(rows, at + offsetof(tm_q2_k, groups), groups);
    TM_UNROLL for (size_t j = 0; j < 4; j++) {
        out->factors[j] = tm_low_nibbles(groups[j]);
        out->minimums[j] = tm_high_nibbles(groups[j]);
    }
    tm_split_f16(tm_gather_fours(rows, at + offsetof(tm_q2_k, scale)), &out->scale,
                 &out->minimum_scale);
}

TM_INLINE void tm_codes_q3_k(const uint8_t *const rows[TM_LANES], size_t at, size_t half,
                             tm_sixteen_loader load, tm_ints runs[4][4]) {
    tm_read_pairs(rows, at + offsetof(tm_q3_k, pairs) + 32 * half, load, runs);
    tm_add_top_bits(rows, at + offsetof(tm_q3_k, third_bits), half, load, 2, runs);
}

TM_INLINE void tm_scales_q3_k(const uint8_t *const rows[TM_LANES], size_t at,
                              tm_group_scales *out) {
    tm_ints fours[4]; // from four bytes early, since the block ends too soon
    tm_load_transposed(rows, at + offsetof(tm_q3_k, factor_lows) - 4, fours);
    TM_UNROLL for (int j = 0; j < 4; j++) {
        const tm_ints factors = tm_or(tm_move_bits(fours[1 + j % 2], j / 2 * 4, 0, 15),
                                      tm_move_bits(fours[3], 2 * j, 4, 0x30));
        out->factors[j] = tm_add8(factors, tm_set8(-32));
    }
    out->scale = tm_gather_f16(rows, at + offsetof(tm_q3_k, scale));
}

TM_INLINE void tm_read_runs(const uint8_t *const rows[TM_LANES], size_t at, tm_sixteen_loader load,
                            tm_ints runs[4][4]) {
    TM_UNROLL for (size_t pair = 0; pair < 2; pair++) {
        tm_ints nibbles[4];
        load(rows, at + 32 * pair, nibbles);
        TM_UNROLL for (int i = 0; i < 4; i++) {
            runs[i][2 * pair] = tm_low_nibbles(nibbles[i]);
            runs[i][2 * pair + 1] = tm_high_nibbles(nibbles[i]);
        }
    }
}

TM_INLINE void tm_codes_q4_k(const uint8_t *const rows[TM_LANES], size_t at, size_t half,
                             tm_sixteen_loader load, tm_ints runs[4][4]) {
    tm_read_runs(rows, at + offsetof(tm_q4_k, nibbles) + 64 * half, load, runs);
}

TM_INLINE void tm_scales_q4_k(const uint8_t *const rows[TM_LANES], size_t at,
                              tm_group_scales *out) {
    tm_ints header[4]; // the two scales, the factors, the minimums and the rest
    tm_load_transposed(rows, at, header);
    tm_split_f16(header[0], &out->scale, &out->minimum_scale);
    out->factors[0] = tm_and(header[1], tm_set8(63));
    out->factors[1] = tm_or(tm_low_nibbles(header[3]), tm_move_bits(header[1], 6, 4, 0x30));
    out->minimums[0] = tm_and(header[2], tm_set8(63));
    out->minimums[1] = tm_or(tm_high_nibbles(header[3]), tm_move_bits(header[2], 6, 4, 0x30));
}

TM_INLINE void tm_codes_q5_k(const uint8_t *const rows[TM_LANES], size_t at, size_t half,
                             tm_sixteen_loader load, tm_ints runs[4][4]) {
    tm_read_runs(rows, at + offsetof(tm_q5_k, nibbles) + 64 * half, load, runs);
    tm_add_top_bits(rows, at + offsetof(tm_q5_k, fifth_bits), half, load, 4, runs);
}

#define tm_scales_q5_k tm_scales_q4_k

// The six-bit codes of a half's four runs, from the bytes at the same place in its three arrays.
TM_INLINE void tm_join_six_bits(tm_ints first_nibbles, tm_ints second_nibbles, tm_ints pairs,
                                tm_ints runs[4]) {
    TM_UNROLL for (int run = 0; run < 4; run++) {
        runs[run] =
            tm_or(tm_move_bits(run % 2 ? second_nibbles : first_nibbles, run / 2 * 4, 0, 15),
                  tm_move_bits(pairs, 2 * run, 4, 0x30));
    }
}

TM_INLINE void tm_codes_q6_k(const uint8_t *const rows[TM_LANES], size_t at, size_t half,
                             tm_sixteen_loader load, tm_ints runs[4][4]) {
    tm_ints nibbles[2][4], pairs[4];
    load(rows, at + 64 * half, nibbles[0]);
    load(rows, at + 64 * half + 32, nibbles[1]);
    load(rows, at + offsetof(tm_q6_k, pairs) + 32 * half, pairs);
    TM_UNROLL for (int i = 0; i < 4; i++) {
        tm_join_six_bits(nibbles[0][i], nibbles[1][i], pairs[i], runs[i]);
    }
}

TM_INLINE void tm_scales_q6_k(const uint8_t *const rows[TM_LANES], size_t at,
                              tm_group_scales *out) {
    tm_load_transposed(rows, at + offsetof(tm_q6_k, factors), out->factors);
    out->scale = tm_gather_f16(rows, at + offsetof(tm_q6_k, scale));
}
