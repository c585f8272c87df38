#include "types/codes.h"

// 4 groups of 16 weights, each a four-bit float times the group's scale.
typedef struct tm_nvfp4 {
    uint8_t scales[4];     // as f8_e4m3, but the sign is ignored and 0x7f is zero
    uint8_t nibbles[4][8]; // byte j holds codes j and j + 8
} tm_nvfp4;

#if !defined(TM_READER_HEADER)
static void decode(const void *restrict blocks, int64_t count, float *restrict values) {
    for (const tm_nvfp4 *block = blocks; count > 0; count--, block++) {
        for (size_t group = 0; group < 4; group++, values += 16) {
            const uint8_t bits = block->scales[group];
            const float halved = bits == 0x7f ? 0 : tm_e4m3_magnitude(bits) / 2;
            for (size_t j = 0; j < 16; j++)
                values[j] = halved *
                            tm_doubled_fp4_levels[block->nibbles[group][j % 8] >> (j / 8 * 4) & 15];
        }
    }
}

#define SCALE(group)                                                                               \
    { .offset = (group), .exponent_bits = 4, .fraction_bits = 3, .usual_exponent = -6 }

const tm_type tm_type_nvfp4 = {
    .id = TUNEMUL_NVFP4,
    .name = "nvfp4",
    .block_values = 64,
    .block_bytes = sizeof(tm_nvfp4),
    .decode = decode,
    .floats = {SCALE(0), SCALE(1), SCALE(2), SCALE(3)},
};
#else
#include TM_READER_HEADER

// A scale's seven bits, in an f16's place, are 256 times too small.
TM_INLINE void read_scales(tm_units units, tm_lane_weights *w) {
    static const int8_t words[16] = {0, -1, 1, -1, 2, -1, 3, -1, 8, -1, 9, -1, 10, -1, 11, -1};
    const size_t block = sizeof(tm_nvfp4);
    const tm_ints headers =
        tm_zip64_low(tm_unit_halves(units, 0, 2 * block), tm_unit_halves(units, block, 3 * block));
    const tm_ints bits = tm_look_up(headers, tm_load_table(words));
    const tm_ints kept = tm_greater8(tm_set8(0x7f), bits);
    tm_split_f16(tm_shl16(tm_and(tm_and(bits, kept), tm_set16(0x7f)), 7), &w->scale,
                 &w->second_scale);
    w->scale = tm_mulf(w->scale, tm_set_float(128));
    w->second_scale = tm_mulf(w->second_scale, tm_set_float(128));
}

TM_INLINE void read_unit(tm_units units, tm_lane_weights *w) {
    static const int8_t doubled[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
    const tm_ints levels = tm_code_table(doubled, 32);
    tm_ints nibbles[4];
    TM_UNROLL for (size_t run = 0; run < 4; run++) {
        const size_t at = run / 2 * sizeof(tm_nvfp4) + offsetof(tm_nvfp4, nibbles) + run % 2 * 16;
        nibbles[run] = tm_unit_halves(units, at, at + 2 * sizeof(tm_nvfp4));
    }
    tm_transpose_halves(nibbles);
    TM_UNROLL for (size_t i = 0; i < 4; i++) {
        w->codes[i / 2 * 4 + i % 2] = tm_look_up(levels, tm_low_nibbles(nibbles[i]));
        w->codes[i / 2 * 4 + i % 2 + 2] = tm_look_up(levels, tm_high_nibbles(nibbles[i]));
    }
    read_scales(units, w);
}

TM_READER(nvfp4, TUNEMUL_NVFP4, 4, TM_GROUP_SCALES, 32, 12, NULL);
#endif
