#include "types/codebooks.h"

// 16 groups of 16 weights, each scale / 8 * (2 * factor + 1) * level.
typedef struct tm_iq1_m {
    uint8_t index_lows[32];
    uint8_t nibbles[16]; // three more bits of an index, then its shift
    uint8_t words[4][2]; // four factors of three bits, then four bits of the f16 scale
} tm_iq1_m;

#if !defined(TM_READER_HEADER)
static float scale_of(const tm_iq1_m *block) {
    tm_half scale;
    for (size_t i = 0; i < 2; i++)
        scale.bytes[i] =
            (uint8_t)(block->words[2 * i][1] >> 4 | (block->words[2 * i + 1][1] & 0xf0));
    return tm_half_value(&scale);
}

static void decode(const void *restrict blocks, int64_t count, float *restrict values) {
    for (const tm_iq1_m *block = blocks; count > 0; count--, block++) {
        const float scale = scale_of(block) / 8;
        for (size_t i = 0; i < 32; i++, values += 8) {
            const int nibble = block->nibbles[i / 2] >> (i % 2 * 4);
            const int factor = tm_load_u16(block->words[i / 8]) >> (i / 2 % 4 * 3) & 7;
            tm_decode_entry(tm_iq1_codebook[block->index_lows[i] | (nibble & 7) << 8],
                            nibble & 8 ? 255 : 0, tm_iq1_levels, scale * (float)(2 * factor + 1),
                            values);
        }
    }
}

const tm_type tm_type_iq1_m = {
    .id = TUNEMUL_IQ1_M,
    .name = "iq1_m",
    .block_values = 256,
    .block_bytes = sizeof(tm_iq1_m),
    .decode = decode,
    .floats = {{offsetof(tm_iq1_m, words), 5, 10, -7, .is_scattered = true}},
};
#else
#include TM_READER_HEADER

// `last` is the block's last 16 bytes.
TM_INLINE void read_scales(tm_ints last, tm_lane_weights *w) {
    static const int8_t own_words[32] = {8,  9,  -1, -1, 8,  9,  -1, -1, 10, 11, -1,
                                         -1, 10, 11, -1, -1, 12, 13, -1, -1, 12, 13,
                                         -1, -1, 14, 15, -1, -1, 14, 15, -1, -1};
    const tm_ints factors = tm_shr32_each(tm_look_up(last, tm_load_eight(own_words)),
                                          tm_set_eight(0, 6, 0, 6, 0, 6, 0, 6));
    w->factors[0] = tm_odd_factors(tm_and(factors, tm_set32(7)));
    w->factors[1] = tm_odd_factors(tm_and(tm_shr32(factors, 3), tm_set32(7)));
    const tm_ints nibbles = tm_high_nibbles(tm_look_up(last, tm_set32(0x0f0d0b09)));
    const tm_ints bytes = tm_byte_products(nibbles, tm_set16(0x1001));
    tm_floats unused;
    tm_split_f16(tm_or(bytes, tm_shr32(bytes, 8)), &w->scale, &unused);
    w->scale = tm_mulf(w->scale, tm_set_float(0.125F));
}

// A byte each.
TM_INLINE tm_ints read_nibbles(tm_units units) {
    const tm_ints both = tm_unit_sixteens(units, offsetof(tm_iq1_m, nibbles));
    const tm_ints pairs =
        tm_look_up(both, tm_set_eight(0x01010000, 0x03030202, 0x05050404, 0x07070606, 0x09090808,
                                      0x0b0b0a0a, 0x0d0d0c0c, 0x0f0f0e0e));
    return tm_or(tm_and(pairs, tm_set16(15)), tm_shl16(tm_shr16(pairs, 12), 8));
}

TM_INLINE void find_indices(tm_units units, tm_indices indices[2]) {
    tm_join_indices(tm_unit_eights(units, 0), tm_and(read_nibbles(units), tm_set8(7)), indices);
}

TM_INLINE void read_unit(tm_units units, tm_lane_weights *w) {
    const tm_ints shifts = tm_mul16(tm_and(read_nibbles(units), tm_set8(8)), tm_set16(0x11));
    const tm_ints levels = tm_code_table(tm_iq1_levels, 32);
    TM_UNROLL for (size_t i = 0; i < 4; i++) {
        const tm_ints entries = tm_entries_by_words(tm_iq1_codebook, w->indices, i);
        tm_expand_entries(tm_or(entries, tm_copy_byte(shifts, i)), levels, w->codes + 2 * i);
    }
    read_scales(tm_unit_sixteens(units, sizeof(tm_iq1_m) - 16), w);
}

TM_READER(iq1_m, TUNEMUL_IQ1_M, 1, TM_GROUP_FACTORS, 32, 9, find_indices);
#endif
