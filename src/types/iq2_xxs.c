#include "types/codebooks.h"

// 8 runs of 32 weights, each scale / 8 * (2 * factor + 1) * level.
typedef struct tm_iq2_xxs {
    tm_half scale;
    struct {
        uint8_t indices[4];
        uint8_t signs_and_factor[4]; // seven bits for each index, then four
    } runs[8];
} tm_iq2_xxs;

#if !defined(TM_READER_HEADER)
static void decode(const void *restrict blocks, int64_t count, float *restrict values) {
    for (const tm_iq2_xxs *block = blocks; count > 0; count--, block++) {
        const float scale = tm_half_value(&block->scale) / 8;
        for (size_t i = 0; i < 32; i++, values += 8) {
            const uint32_t bits = tm_load_u32(block->runs[i / 4].signs_and_factor);
            tm_decode_entry(tm_iq2_xxs_codebook[block->runs[i / 4].indices[i % 4]],
                            tm_complete_signs(bits >> (i % 4 * 7) & 127), tm_iq2_levels,
                            scale * (float)(2 * (bits >> 28) + 1), values);
        }
    }
}

const tm_type tm_type_iq2_xxs = {
    .id = TUNEMUL_IQ2_XXS,
    .name = "iq2_xxs",
    .block_values = 256,
    .block_bytes = sizeof(tm_iq2_xxs),
    .decode = decode,
    .floats = {TM_HALF_FIELD(tm_iq2_xxs, scale, -12)},
};
#else
#include TM_READER_HEADER

TM_INLINE void read_unit(tm_units units, tm_lane_weights *w) {
    const size_t at = offsetof(tm_iq2_xxs, runs);
    const tm_ints bits =
        tm_odd_lanes(tm_unit_halves(units, at, at + 32), tm_unit_halves(units, at + 16, at + 48));
    const tm_ints signs = tm_signs_of_sevens(bits), levels = tm_code_table(tm_iq2_levels, 64);
    TM_UNROLL for (size_t i = 0; i < 4; i++) {
        const tm_ints entries = tm_entries_by_bytes(tm_iq2_xxs_codebook, units, at + i, 8);
        tm_expand_entries(tm_or(entries, tm_sign_nibbles(signs, i)), levels, w->codes + 2 * i);
    }
    w->factors[0] = tm_odd_factors(tm_shr32(bits, 28));
    w->scale = tm_mulf(tm_unit_scale(units, 0), tm_set_float(0.125F));
}

TM_READER(iq2_xxs, TUNEMUL_IQ2_XXS, 1, TM_RUN_FACTORS, 64, 43, NULL);
#endif
