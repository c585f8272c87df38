#include "types/codebooks.h"

// 8 runs of 32 weights, each scale * (2 * factor + 1) * level.
typedef struct tm_iq3_s {
    tm_half scale;
    uint8_t index_lows[64];
    uint8_t index_highs[8]; // a bit each
    uint8_t signs[32];
    uint8_t factors[4]; // a nibble each
} tm_iq3_s;

static const int8_t levels[16] = {1, 3, 5, 7, 9, 11, 13, 15, -1, -3, -5, -7, -9, -11, -13, -15};

#if !defined(TM_READER_HEADER)
static uint32_t entry(const tm_iq3_s *block, size_t i) {
    return tm_iq3_s_codebook[block->index_lows[i] | (block->index_highs[i / 8] >> i % 8 & 1) << 8];
}

static void decode(const void *restrict blocks, int64_t count, float *restrict values) {
    for (const tm_iq3_s *block = blocks; count > 0; count--, block++) {
        const float scale = tm_half_value(&block->scale);
        for (size_t i = 0; i < 32; i++, values += 8) {
            const int factor = block->factors[i / 8] >> (i / 4 % 2 * 4) & 15;
            tm_decode_entry(entry(block, 2 * i) | entry(block, 2 * i + 1) << 4, block->signs[i],
                            levels, scale * (float)(2 * factor + 1), values);
        }
    }
}

const tm_type tm_type_iq3_s = {
    .id = TUNEMUL_IQ3_S,
    .name = "iq3_s",
    .block_values = 256,
    .block_bytes = sizeof(tm_iq3_s),
    .decode = decode,
    .floats = {TM_HALF_FIELD(tm_iq3_s, scale, -13)},
};
#else
#include TM_READER_HEADER

TM_INLINE void find_indices(tm_units units, tm_indices indices[2]) {
    const size_t at = offsetof(tm_iq3_s, index_lows);
    const tm_ints front = tm_unit_halves(units, at, at + 32);
    const tm_ints back = tm_unit_halves(units, at + 16, at + 48);
    const tm_ints highs =
        tm_byte_of_each_lane(tm_unit_sixteens(units, offsetof(tm_iq3_s, index_highs)), 0);
    tm_join_indices(tm_even_lanes(front, back), tm_bits_to_bytes(highs, 0, 1), &indices[0]);
    tm_join_indices(tm_odd_lanes(front, back), tm_bits_to_bytes(highs, 1, 1), &indices[1]);
}

TM_INLINE void read_unit(tm_units units, tm_lane_weights *w) {
    const tm_ints signs = tm_unit_eights(units, offsetof(tm_iq3_s, signs));
    const tm_ints table = tm_code_table(levels, 16);
    TM_UNROLL for (size_t s = 0; s < 8; s++) {
        const tm_ints entries = tm_entries_by_words(tm_iq3_s_codebook, &w->indices[s / 4], s % 4);
        w->codes[s] = tm_look_up(table, tm_or(entries, tm_sign_bytes(signs, s)));
    }
    const tm_ints factors =
        tm_shr32_each(tm_spread(tm_unit_sixteens(units, sizeof(tm_iq3_s) - 16), 3),
                      tm_set_eight(0, 4, 8, 12, 16, 20, 24, 28));
    w->factors[0] = tm_odd_factors(tm_and(factors, tm_set32(15)));
    w->scale = tm_unit_scale(units, 0);
}

TM_READER(iq3_s, TUNEMUL_IQ3_S, 1, TM_RUN_FACTORS, 16, 15, find_indices);
#endif
