#include "types/codebooks.h"

// 8 runs of 32 weights, each scale / 4 * (2 * factor + 1) * level.
typedef struct tm_iq3_xxs {
    tm_half scale;
    uint8_t indices[32][2];
    uint8_t signs_and_factors[8][4]; // seven bits for each two indices, then four
} tm_iq3_xxs;

static const int8_t levels[16] = {4,  12,  20,  28,  36,  44,  52,  62,
                                  -4, -12, -20, -28, -36, -44, -52, -62};

#if !defined(TM_READER_HEADER)
static void decode(const void *restrict blocks, int64_t count, float *restrict values) {
    const uint32_t *book = tm_iq3_xxs_codebook;
    for (const tm_iq3_xxs *block = blocks; count > 0; count--, block++) {
        const float scale = tm_half_value(&block->scale) / 4;
        for (size_t i = 0; i < 32; i++, values += 8) {
            const uint32_t bits = tm_load_u32(block->signs_and_factors[i / 4]);
            tm_decode_entry(book[block->indices[i][0]] | book[block->indices[i][1]] << 4,
                            tm_complete_signs(bits >> (i % 4 * 7) & 127), levels,
                            scale * (float)(2 * (bits >> 28) + 1), values);
        }
    }
}

const tm_type tm_type_iq3_xxs = {
    .id = TUNEMUL_IQ3_XXS,
    .name = "iq3_xxs",
    .block_values = 256,
    .block_bytes = sizeof(tm_iq3_xxs),
    .decode = decode,
    .floats = {TM_HALF_FIELD(tm_iq3_xxs, scale, -13)},
};
#else
#include TM_READER_HEADER

TM_INLINE void read_unit(tm_units units, tm_lane_weights *w) {
    const tm_ints bits = tm_unit_eights(units, offsetof(tm_iq3_xxs, signs_and_factors));
    const tm_ints signs = tm_signs_of_sevens(bits), table = tm_code_table(levels, 64);
    TM_UNROLL for (size_t s = 0; s < 8; s++) {
        const tm_ints entries =
            tm_entries_by_bytes(tm_iq3_xxs_codebook, units, offsetof(tm_iq3_xxs, indices) + s, 8);
        w->codes[s] = tm_look_up(table, tm_or(entries, tm_sign_bytes(signs, s)));
    }
    w->factors[0] = tm_odd_factors(tm_shr32(bits, 28));
    w->scale = tm_mulf(tm_unit_scale(units, 0), tm_set_float(0.25F));
}

TM_READER(iq3_xxs, TUNEMUL_IQ3_XXS, 1, TM_RUN_FACTORS, 64, 62, NULL);
#endif
