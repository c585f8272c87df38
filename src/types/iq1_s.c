#include "types/codebooks.h"

// 8 runs of 32 weights, each scale / 8 * (2 * factor + 1) * level.
typedef struct tm_iq1_s {
    tm_half scale;
    uint8_t index_lows[32];
    uint8_t words[8]
                 [2]; // three more bits of each of a run's indices, three of its factor, its shift
} tm_iq1_s;

#if !defined(TM_READER_HEADER)
static void decode(const void *restrict blocks, int64_t count, float *restrict values) {
    for (const tm_iq1_s *block = blocks; count > 0; count--, block++) {
        const float scale = tm_half_value(&block->scale) / 8;
        for (size_t i = 0; i < 32; i++, values += 8) {
            const unsigned word = tm_load_u16(block->words[i / 4]);
            tm_decode_entry(tm_iq1_codebook[block->index_lows[i] | (word >> (i % 4 * 3) & 7) << 8],
                            word >> 15 ? 255 : 0, tm_iq1_levels,
                            scale * (float)(2 * (word >> 12 & 7) + 1), values);
        }
    }
}

const tm_type tm_type_iq1_s = {
    .id = TUNEMUL_IQ1_S,
    .name = "iq1_s",
    .block_values = 256,
    .block_bytes = sizeof(tm_iq1_s),
    .decode = decode,
    .floats = {TM_HALF_FIELD(tm_iq1_s, scale, -7)},
};
#else
#include TM_READER_HEADER

TM_INLINE void find_indices(tm_units units, tm_indices indices[2]) {
    const tm_ints words = tm_word_of_each_lane(tm_unit_sixteens(units, offsetof(tm_iq1_s, words)));
    // The first word of a lane gets the bits of two indices at its top, and the second the others'.
    const tm_ints sixes = tm_shr16(tm_mul16(words, tm_set32(0x00100400)), 10);
    const tm_ints highs = tm_and(tm_or(sixes, tm_shl16(sixes, 5)), tm_set8(7));
    tm_join_indices(tm_unit_eights(units, offsetof(tm_iq1_s, index_lows)), highs, indices);
}

TM_INLINE void read_unit(tm_units units, tm_lane_weights *w) {
    const tm_ints words = tm_word_of_each_lane(tm_unit_sixteens(units, offsetof(tm_iq1_s, words)));
    const tm_ints shifts = tm_and(tm_sar32(words, 31), tm_set8((int8_t)0x88));
    const tm_ints levels = tm_code_table(tm_iq1_levels, 16);
    TM_UNROLL for (size_t i = 0; i < 4; i++) {
        const tm_ints entries = tm_entries_by_words(tm_iq1_codebook, w->indices, i);
        tm_expand_entries(tm_or(entries, shifts), levels, w->codes + 2 * i);
    }
    w->factors[0] = tm_odd_factors(tm_and(tm_shr32(words, 28), tm_set32(7)));
    w->scale = tm_mulf(tm_unit_scale(units, 0), tm_set_float(0.125F));
}

TM_READER(iq1_s, TUNEMUL_IQ1_S, 1, TM_RUN_FACTORS, 16, 9, find_indices);
#endif
