#include "types/codebooks.h"

// 16 groups of 16 weights, each scale / 8 * (2 * factor + 1) * level.
typedef struct tm_iq2_s {
    tm_half scale;
    uint8_t index_lows[32];
    uint8_t signs[32];
    uint8_t index_highs[8]; // two bits each
    uint8_t factors[8];     // a nibble each
} tm_iq2_s;

#if !defined(TM_READER_HEADER)
static void decode(const void *restrict blocks, int64_t count, float *restrict values) {
    for (const tm_iq2_s *block = blocks; count > 0; count--, block++) {
        const float scale = tm_half_value(&block->scale) / 8;
        for (size_t i = 0; i < 32; i++, values += 8) {
            const int high = block->index_highs[i / 4] >> (i % 4 * 2) & 3;
            const int factor = block->factors[i / 4] >> (i / 2 % 2 * 4) & 15;
            tm_decode_entry(tm_iq2_s_codebook[block->index_lows[i] | high << 8], block->signs[i],
                            tm_iq2_levels, scale * (float)(2 * factor + 1), values);
        }
    }
}

const tm_type tm_type_iq2_s = {
    .id = TUNEMUL_IQ2_S,
    .name = "iq2_s",
    .block_values = 256,
    .block_bytes = sizeof(tm_iq2_s),
    .decode = decode,
    .floats = {TM_HALF_FIELD(tm_iq2_s, scale, -12)},
};
#else
#include TM_READER_HEADER

TM_INLINE void find_indices(tm_units units, tm_indices indices[2]) {
    const tm_ints highs = tm_unit_sixteens(units, offsetof(tm_iq2_s, index_highs));
    tm_join_indices(tm_unit_eights(units, offsetof(tm_iq2_s, index_lows)),
                    tm_pairs_to_bytes(tm_byte_of_each_lane(highs, 0)), indices);
}

TM_INLINE void read_unit(tm_units units, tm_lane_weights *w) {
    const tm_ints signs = tm_unit_eights(units, offsetof(tm_iq2_s, signs));
    const tm_ints levels = tm_code_table(tm_iq2_levels, 64);
    TM_UNROLL for (size_t i = 0; i < 4; i++) {
        const tm_ints entries = tm_entries_by_words(tm_iq2_s_codebook, w->indices, i);
        tm_expand_entries(tm_or(entries, tm_sign_nibbles(signs, i)), levels, w->codes + 2 * i);
    }
    tm_read_nibble_factors(tm_unit_sixteens(units, sizeof(tm_iq2_s) - 16), 8, w);
    w->scale = tm_mulf(tm_unit_scale(units, 0), tm_set_float(0.125F));
}

TM_READER(iq2_s, TUNEMUL_IQ2_S, 1, TM_GROUP_FACTORS, 64, 43, find_indices);
#endif
