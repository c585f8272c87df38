#include "types/type.h"

// 256 weights, each (code - 1) * scale. Quantizers write the codes 0 to 2.
typedef struct tm_tq2_0 {
    uint8_t pairs[2][32]; // byte j of a half holds its codes j, j + 32, j + 64 and j + 96
    tm_half scale;
} tm_tq2_0;

#if !defined(TM_READER_HEADER)
static void decode(const void *restrict blocks, int64_t count, float *restrict values) {
    for (const tm_tq2_0 *block = blocks; count > 0; count--, block++, values += 256) {
        const float scale = tm_half_value(&block->scale);
        for (size_t run = 0; run < 8; run++)
            for (size_t j = 0; j < 32; j++)
                values[32 * run + j] =
                    (float)((block->pairs[run / 4][j] >> (run % 4 * 2) & 3) - 1) * scale;
    }
}

const tm_type tm_type_tq2_0 = {
    .id = TUNEMUL_TQ2_0,
    .name = "tq2_0",
    .block_values = 256,
    .block_bytes = sizeof(tm_tq2_0),
    .decode = decode,
    .floats = {TM_HALF_FIELD(tm_tq2_0, scale, -6)},
};
#else
#include TM_READER_HEADER

TM_INLINE void read_unit(tm_units units, tm_lane_weights *w) {
    TM_UNROLL for (int run = 0; run < 8; run++) {
        w->codes[run] = tm_move_bits(tm_unit_eights(units, run < 4 ? 0 : 32), run % 4 * 2, 0, 3);
    }
    w->scale = tm_unit_scale(units, offsetof(tm_tq2_0, scale));
}

TM_READER(tq2_0, TUNEMUL_TQ2_0, 1, TM_ONE_SCALE, 1, 2, NULL);
#endif
