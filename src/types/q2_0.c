#include "types/type.h"

// 64 weights, each (code - 1) * scale.
typedef struct tm_q2_0 {
    tm_half scale;
    uint8_t pairs[16]; // four consecutive codes each
} tm_q2_0;

#if !defined(TM_READER_HEADER)
static void decode(const void *restrict blocks, int64_t count, float *restrict values) {
    for (const tm_q2_0 *block = blocks; count > 0; count--, block++, values += 64) {
        const float scale = tm_half_value(&block->scale);
        for (size_t i = 0; i < 64; i++)
            values[i] = (float)((block->pairs[i / 4] >> (i % 4 * 2) & 3) - 1) * scale;
    }
}

const tm_type tm_type_q2_0 = {
    .id = TUNEMUL_Q2_0,
    .name = "q2_0",
    .block_values = 64,
    .block_bytes = sizeof(tm_q2_0),
    .decode = decode,
    .floats = {TM_HALF_FIELD(tm_q2_0, scale, -6)},
};
#else
#include TM_READER_HEADER

TM_INLINE void read_unit(tm_units units, tm_lane_weights *w) {
    const size_t at = offsetof(tm_q2_0, pairs), block = sizeof(tm_q2_0);
    const tm_ints even = tm_unit_halves(units, at, at + 2 * block);
    const tm_ints odd = tm_unit_halves(units, at + block, at + 3 * block);
    const tm_ints fours[2] = {tm_even_lanes(even, odd), tm_odd_lanes(even, odd)};
    TM_UNROLL for (size_t s = 0; s < 8; s++) {
        w->codes[s] = tm_pairs_to_bytes(tm_copy_byte(fours[s / 4], s % 4));
    }
    tm_floats unused;
    tm_split_f16(tm_spread_two(tm_unit_halves(units, 0, 2 * block),
                               tm_unit_halves(units, block, 3 * block), 0),
                 &w->scale, &unused);
}

TM_READER(q2_0, TUNEMUL_Q2_0, 4, TM_RUN_SCALES, 1, 2, NULL);
#endif
