#include "types/codebooks.h"

// 16 groups of 16 weights, each scale / 8 * (2 * factor + 1) * level.
typedef struct tm_iq2_xs {
    tm_half scale;
    uint8_t words[32][2]; // nine bits of an index, then seven signs
    uint8_t factors[8];   // a nibble each
} tm_iq2_xs;

#if !defined(TM_READER_HEADER)
static void decode(const void *restrict blocks, int64_t count, float *restrict values) {
    for (const tm_iq2_xs *block = blocks; count > 0; count--, block++) {
        const float scale = tm_half_value(&block->scale) / 8;
        for (size_t i = 0; i < 32; i++, values += 8) {
            const unsigned word = tm_load_u16(block->words[i]);
            const int factor = block->factors[i / 4] >> (i / 2 % 2 * 4) & 15;
            tm_decode_entry(tm_iq2_xs_codebook[word & 511], tm_complete_signs(word >> 9),
                            tm_iq2_levels, scale * (float)(2 * factor + 1), values);
        }
    }
}

const tm_type tm_type_iq2_xs = {
    .id = TUNEMUL_IQ2_XS,
    .name = "iq2_xs",
    .block_values = 256,
    .block_bytes = sizeof(tm_iq2_xs),
    .decode = decode,
    .floats = {TM_HALF_FIELD(tm_iq2_xs, scale, -12)},
};
#else
#include TM_READER_HEADER

TM_INLINE void find_indices(tm_units units, tm_indices indices[2]) {
    TM_UNROLL for (size_t i = 0; i < 2; i++) {
        const size_t at = offsetof(tm_iq2_xs, words) + 16 * i;
        tm_store(indices->words[i], tm_and(tm_unit_halves(units, at, at + 32), tm_set16(511)));
    }
}

TM_INLINE void read_unit(tm_units units, tm_lane_weights *w) {
    const size_t at = offsetof(tm_iq2_xs, words);
    const tm_ints front = tm_unit_halves(units, at, at + 32);
    const tm_ints back = tm_unit_halves(units, at + 16, at + 48);
    const tm_ints signs = tm_add_eighth_signs(tm_pack16(tm_shr16(front, 9), tm_shr16(back, 9)));
    const tm_ints levels = tm_code_table(tm_iq2_levels, 64);
    TM_UNROLL for (size_t i = 0; i < 4; i++) {
        const tm_ints entries = tm_entries_by_words(tm_iq2_xs_codebook, w->indices, i);
        tm_expand_entries(tm_or(entries, tm_sign_nibbles(signs, i)), levels, w->codes + 2 * i);
    }
    tm_read_nibble_factors(tm_unit_sixteens(units, sizeof(tm_iq2_xs) - 16), 8, w);
    w->scale = tm_mulf(tm_unit_scale(units, 0), tm_set_float(0.125F));
}

TM_READER(iq2_xs, TUNEMUL_IQ2_XS, 1, TM_GROUP_FACTORS, 64, 43, find_indices);
#endif
