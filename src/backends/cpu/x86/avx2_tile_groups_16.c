// K types that widen their sums after each 16 values: q2_K, q3_K and q6_K, whose factors change
// there, and q5_K, whose sums would not fit for longer.
#include "backends/cpu/x86/avx2_k_scales.h"
#include "backends/cpu/x86/avx2_q6_k.h"
#include "types/q2_k.h"
#include "types/q3_k.h"
#include "types/q5_k.h"

// Pair i meets the activations' codes[i]: groups 4j and 4j + 2 for i = 2j, then 4j + 1 and 4j + 3.
// A type either has minimums, or codes that are centred on 32.
typedef struct panel {
    __m256i codes[8][8][2];
    __m256i factors[8][2], minimums[8][2];
    __m256 scale[2], minimum_scale[2];
} panel;

// Gives the codes of one group of each of a half's four runs, in the order of tm_load_byte_pairs.
typedef void codes_reader(const uint8_t *const rows[8], size_t at, size_t half, __m256i runs[4][4]);
typedef void scales_reader(const uint8_t *const rows[8], size_t block, panel *out, size_t side);

// `bytes` has the signed numbers of groups 4j to 4j + 3.
TM_INLINE void store_groups(__m256i bytes, size_t j, __m256i pairs[8][2], size_t side) {
    pairs[2 * j][side] = _mm256_srai_epi16(_mm256_slli_epi16(bytes, 8), 8);
    pairs[2 * j + 1][side] = _mm256_srai_epi16(bytes, 8);
}

TM_INLINE void read_pairs(const uint8_t *const rows[8], size_t at, __m256i runs[4][4]) {
    __m256i pairs[4];
    tm_load_byte_pairs(rows, at, pairs);
    TM_UNROLL for (int i = 0; i < 16; i++) runs[i / 4][i % 4] =
        tm_move_bits(pairs[i / 4], i % 4 * 2, 0, 3);
}

// A byte has one bit for each run. This brings that of a half's first run to the bottom.
TM_INLINE void read_single_bits(const uint8_t *const rows[8], size_t at, size_t half,
                                __m256i bits[4]) {
    tm_load_byte_pairs(rows, at, bits);
    TM_UNROLL for (int i = 0; i < 4; i++) bits[i] = _mm256_srli_epi16(bits[i], 4 * (int)half);
}

TM_INLINE void codes_q2_k(const uint8_t *const rows[8], size_t at, size_t half,
                          __m256i runs[4][4]) {
    read_pairs(rows, at + offsetof(tm_q2_k, pairs) + 32 * half, runs);
}

TM_INLINE void scales_q2_k(const uint8_t *const rows[8], size_t block, panel *out, size_t side) {
    __m256i groups[4];
    tm_load_transposed(rows, block + offsetof(tm_q2_k, groups), groups);
    TM_UNROLL for (size_t j = 0; j < 4; j++) {
        store_groups(tm_low_nibbles(groups[j]), j, out->factors, side);
        store_groups(tm_high_nibbles(groups[j]), j, out->minimums, side);
    }
    tm_split_halves(tm_gather_fours(rows, block + offsetof(tm_q2_k, scale)), &out->scale[side],
                    &out->minimum_scale[side]);
}

TM_INLINE void codes_q3_k(const uint8_t *const rows[8], size_t at, size_t half,
                          __m256i runs[4][4]) {
    __m256i bits[4];
    read_pairs(rows, at + offsetof(tm_q3_k, pairs) + 32 * half, runs);
    read_single_bits(rows, at + offsetof(tm_q3_k, third_bits), half, bits);
    TM_UNROLL for (int i = 0; i < 16; i++) {
        const __m256i codes =
            _mm256_or_si256(runs[i / 4][i % 4], tm_move_bits(bits[i / 4], i % 4, 2, 4));
        runs[i / 4][i % 4] = _mm256_add_epi8(codes, _mm256_set1_epi8(32 - 4));
    }
}

TM_INLINE void scales_q3_k(const uint8_t *const rows[8], size_t block, panel *out, size_t side) {
    __m256i fours[4]; // from four bytes early, since the block ends too soon
    tm_load_transposed(rows, block + offsetof(tm_q3_k, factor_lows) - 4, fours);
    TM_UNROLL for (int j = 0; j < 4; j++) {
        const __m256i factors = _mm256_or_si256(tm_move_bits(fours[1 + j % 2], j / 2 * 4, 0, 15),
                                                tm_move_bits(fours[3], 2 * j, 4, 0x30));
        store_groups(_mm256_sub_epi8(factors, _mm256_set1_epi8(32)), (size_t)j, out->factors, side);
    }
    out->scale[side] = tm_gather_halves(rows, block + offsetof(tm_q3_k, scale));
}

TM_INLINE void codes_q5_k(const uint8_t *const rows[8], size_t at, size_t half,
                          __m256i runs[4][4]) {
    __m256i nibbles[2][4], bits[4];
    tm_load_byte_pairs(rows, at + offsetof(tm_q5_k, nibbles) + 64 * half, nibbles[0]);
    tm_load_byte_pairs(rows, at + offsetof(tm_q5_k, nibbles) + 64 * half + 32, nibbles[1]);
    read_single_bits(rows, at + offsetof(tm_q5_k, fifth_bits), half, bits);
    TM_UNROLL for (int i = 0; i < 16; i++) {
        const int run = i % 4;
        runs[i / 4][run] =
            _mm256_or_si256(tm_move_bits(nibbles[run / 2][i / 4], run % 2 * 4, 0, 15),
                            tm_move_bits(bits[i / 4], run, 4, 16));
    }
}

TM_INLINE void scales_q5_k(const uint8_t *const rows[8], size_t block, panel *out, size_t side) {
    tm_k_panel_scales scales;
    tm_unpack_k_scales(rows, block, &scales, 0);
    TM_UNROLL for (size_t pair = 0; pair < 8; pair++) {
        out->factors[pair][side] = scales.factors[pair / 2][0];
        out->minimums[pair][side] = scales.minimums[pair / 2][0];
    }
    out->scale[side] = scales.scale[0];
    out->minimum_scale[side] = scales.minimum_scale[0];
}

TM_INLINE void codes_q6_k(const uint8_t *const rows[8], size_t at, size_t half,
                          __m256i runs[4][4]) {
    __m256i nibbles[2][4], pairs[4];
    tm_load_byte_pairs(rows, at + 64 * half, nibbles[0]);
    tm_load_byte_pairs(rows, at + 64 * half + 32, nibbles[1]);
    tm_load_byte_pairs(rows, at + offsetof(tm_q6_k, pairs) + 32 * half, pairs);
    TM_UNROLL for (int i = 0; i < 4; i++)
        tm_q6_k_codes(nibbles[0][i], nibbles[1][i], pairs[i], runs[i]);
}

TM_INLINE void scales_q6_k(const uint8_t *const rows[8], size_t block, panel *out, size_t side) {
    __m256i factors[4];
    tm_load_transposed(rows, block + offsetof(tm_q6_k, factors), factors);
    TM_UNROLL for (size_t j = 0; j < 4; j++) store_groups(factors[j], j, out->factors, side);
    out->scale[side] = tm_gather_halves(rows, block + offsetof(tm_q6_k, scale));
}

TM_INLINE void unpack(const tm_panel_rows *w, size_t block, codes_reader read_codes,
                      scales_reader read_scales, panel *out) {
    for (size_t side = 0; side < 2; side++) {
        const uint8_t *rows[8];
        memcpy(rows, w->rows + 8 * side, sizeof rows);
        TM_KEEP_LOOP for (size_t part = 0; part < 4; part++) {
            const size_t half = part / 2, group = part % 2;
            __m256i runs[4][4];
            read_codes(rows, block + 16 * group, half, runs);
            TM_UNROLL for (size_t i = 0; i < 4; i++) {
                tm_store_paired(runs[i][0], runs[i][1], &out->codes[4 * half + group][2 * i], side);
                tm_store_paired(runs[i][2], runs[i][3], &out->codes[4 * half + 2 + group][2 * i],
                                side);
            }
        }
        read_scales(rows, block, out, side);
    }
}

// The activations' sums are -32 times those of their codes.
TM_INLINE void subtract_minimums(const panel *w, const tm_paired_activations *x, __m256 values[2]) {
    __m256i minimums[2] = {0};
    TM_UNROLL for (size_t i = 0; i < 16; i++) {
        minimums[i % 2] =
            _mm256_add_epi32(minimums[i % 2], _mm256_madd_epi16(tm_broadcast_bytes(x->sums[i / 2]),
                                                                w->minimums[i / 2][i % 2]));
    }
    TM_UNROLL for (size_t side = 0; side < 2; side++) {
        values[side] = _mm256_fmadd_ps(_mm256_cvtepi32_ps(_mm256_srai_epi32(minimums[side], 5)),
                                       w->minimum_scale[side], values[side]);
    }
}

// 16-bit adds wrap, so only the final sum must fit, and it starts at what centres the codes.
TM_INLINE void tile_rows(bool centred, const panel *w, const tm_paired_activations *x,
                         int64_t count, float *totals, tm_upcoming *upcoming, size_t rows) {
    (void)count;
    __m256i dots[TM_TILE_ROWS][2];
    TM_KEEP_LOOP for (size_t pair = 0; pair < 8; pair++) {
        __m256i sums[TM_TILE_ROWS][2];
        TM_UNROLL for (size_t row = 0; row < rows; row++) {
            sums[row][0] = sums[row][1] = tm_broadcast_bytes(x[row].sums[pair]);
        }
        tm_tile_products(w->codes[pair], x->codes[pair], sizeof *x, 8, centred, sums, upcoming,
                         rows);
        tm_paired_widen(sums, w->factors[pair], pair == 0, dots, rows);
    }
    TM_UNROLL for (size_t row = 0; row < rows; row++) {
        __m256 values[2];
        TM_UNROLL for (size_t side = 0; side < 2; side++) {
            values[side] = _mm256_mul_ps(_mm256_cvtepi32_ps(dots[row][side]), w->scale[side]);
        }
        if (!centred) subtract_minimums(w, &x[row], values);
        TM_UNROLL for (size_t side = 0; side < 2; side++) {
            tm_tile_add(totals, row, side, values[side], _mm256_set1_ps(x[row].scale));
        }
    }
}

TM_TILE_FUNCTION(tile_centred, TM_TILE_ROWS, tile_rows, true)
TM_TILE_FUNCTION(tile_with_minimums, TM_TILE_ROWS, tile_rows, false)

#define KERNEL(type, type_id, tile)                                                                \
    static void unpack_##type(const tm_panel_rows *w, int64_t first, int64_t count, void *out) {   \
        (void)count;                                                                               \
        unpack(w, (size_t)(first / TM_UNIT) * sizeof(tm_##type), codes_##type, scales_##type,      \
               out);                                                                               \
    }                                                                                              \
    TM_TILE_KERNEL(type, type_id, tm_paired_6_bit_format, TM_TILE_ROWS, tile)

KERNEL(q2_k, TUNEMUL_Q2_K, tile_with_minimums);
KERNEL(q3_k, TUNEMUL_Q3_K, tile_centred);
KERNEL(q5_k, TUNEMUL_Q5_K, tile_with_minimums);
KERNEL(q6_k, TUNEMUL_Q6_K, tile_centred);
