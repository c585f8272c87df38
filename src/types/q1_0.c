#include "types/type.h"

// 128 weights, each the scale if its bit is set, and otherwise its negative.
typedef struct tm_q1_0 {
    tm_half scale;
    uint8_t bits[16];
} tm_q1_0;

#if !defined(TM_READER_HEADER)
static void decode(const void *restrict blocks, int64_t count, float *restrict values) {
    for (const tm_q1_0 *block = blocks; count > 0; count--, block++, values += 128) {
        const float scale = tm_half_value(&block->scale);
        for (size_t i = 0; i < 128; i++)
            values[i] = block->bits[i / 8] >> i % 8 & 1 ? scale : -scale;
    }
}

const tm_type tm_type_q1_0 = {
    .id = TUNEMUL_Q1_0,
    .name = "q1_0",
    .block_values = 128,
    .block_bytes = sizeof(tm_q1_0),
    .decode = decode,
    .floats = {TM_HALF_FIELD(tm_q1_0, scale, -6)},
};
#else
#include TM_READER_HEADER

TM_INLINE void read_unit(tm_units units, tm_lane_weights *w) {
    const size_t at = offsetof(tm_q1_0, bits);
    const tm_ints bits = tm_unit_halves(units, at, at + sizeof(tm_q1_0));
    TM_UNROLL for (size_t s = 0; s < 8; s++) w->codes[s] = tm_bits_to_bytes(bits, s, 2);
    tm_floats unused;
    tm_split_f16(tm_spread(tm_unit_halves(units, 0, sizeof(tm_q1_0)), 0), &w->scale, &unused);
}

TM_READER(q1_0, TUNEMUL_Q1_0, 2, TM_RUN_SCALES, 1, 1, NULL);
#endif
