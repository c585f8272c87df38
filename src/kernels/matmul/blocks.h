// Reading blocks of 32 weights, one into each lane. They are a unit of a row for a dot kernel, and
// the same block of several rows for a tile kernel, so each type needs one reader.
#pragma once

#include "kernels/matmul/block_lanes.h"
#include "types/iq4_nl.h"
#include "types/iq4_xs.h"
#include "types/mxfp4.h"
#include "types/q4_0.h"
#include "types/q4_0_v2.h"
#include "types/q4_1.h"
#include "types/q4_1_v2.h"
#include "types/q5_0.h"
#include "types/q5_1.h"
#include "types/q8_0.h"
#include "types/q8_0_v2.h"

typedef struct tm_indices tm_indices;

// Lane b of codes[s] holds values 4s to 4s + 3 of block b.
typedef struct tm_lane_weights {
    tm_ints codes[8];
    tm_floats scale;
    tm_floats second_scale;       // for types with a scale for each 16 values
    tm_floats minimum;            // for types that have one
    tm_ints factors[2], minimums; // for types with one for each 16 values
    const tm_indices *indices;    // given to a reader that asked for them
} tm_lane_weights;

// Each block starts `at` bytes after its address. Sets `codes`, `scale` and perhaps `minimum`.
typedef void tm_block_reader(tm_blocks blocks, size_t at, tm_lane_weights *w);

TM_INLINE void tm_split_nibble_vectors(const tm_ints nibbles[4], tm_ints codes[8]) {
    TM_UNROLL for (int s = 0; s < 4; s++) {
        codes[s] = tm_low_nibbles(nibbles[s]);
        codes[s + 4] = tm_high_nibbles(nibbles[s]);
    }
}

TM_INLINE void tm_read_nibbles(tm_blocks blocks, size_t at, tm_ints codes[8]) {
    tm_ints nibbles[4];
    tm_block_lanes(blocks, at, nibbles);
    tm_split_nibble_vectors(nibbles, codes);
}

TM_INLINE void tm_look_up_codes(tm_ints table, tm_ints codes[8]) {
    TM_UNROLL for (int s = 0; s < 8; s++) codes[s] = tm_look_up(table, codes[s]);
}

// ---- Four bits: a weight is (code - 8) * scale, or for q4_1 code * scale + minimum. ----

TM_INLINE void tm_read_q4_0(tm_blocks blocks, size_t at, tm_lane_weights *w) {
    tm_read_nibbles(blocks, at + offsetof(tm_q4_0, nibbles), w->codes);
    w->scale = tm_block_f16(blocks, at);
}

TM_INLINE void tm_read_q4_1(tm_blocks blocks, size_t at, tm_lane_weights *w) {
    tm_read_nibbles(blocks, at + offsetof(tm_q4_1, nibbles), w->codes);
    tm_split_f16(tm_block_fours(blocks, at), &w->scale, &w->minimum);
}

TM_INLINE void tm_read_q4_0_v2(tm_blocks blocks, size_t at, tm_lane_weights *w) {
    tm_read_nibbles(blocks, at + offsetof(tm_q4_0_v2, nibbles), w->codes);
    w->scale = tm_as_floats(tm_block_fours(blocks, at));
}

TM_INLINE void tm_read_q4_1_v2(tm_blocks blocks, size_t at, tm_lane_weights *w) {
    tm_ints header[4];
    tm_block_lanes(blocks, at, header);
    w->scale = tm_as_floats(header[0]);
    w->minimum = tm_as_floats(header[1]);
    tm_read_nibbles(blocks, at + offsetof(tm_q4_1_v2, nibbles), w->codes);
}

// ---- Five bits: a weight is (code - 16) * scale, and for q5_1 the minimum more. ----

// Each byte is tested for its own bit of a copy of the byte that holds it.
TM_INLINE void tm_add_fifth_bit_lanes(tm_ints bits, tm_ints codes[8]) {
    const tm_ints first_bytes = tm_set_eight(0, 0x04040404, 0x08080808, 0x0c0c0c0c, //
                                             0, 0x04040404, 0x08080808, 0x0c0c0c0c);
    TM_UNROLL for (int s = 0; s < 8; s++) {
        const tm_ints copies = tm_look_up(s % 2 ? tm_shr16(bits, 4) : bits,
                                          tm_add8(first_bytes, tm_set8((int8_t)(s / 2))));
        codes[s] = tm_add8_where(codes[s], copies, tm_set32(0x08040201), tm_set8(16));
    }
}

TM_INLINE void tm_read_q5_0(tm_blocks blocks, size_t at, tm_lane_weights *w) {
    tm_ints header[4]; // the scale, and the fifth bits across two lanes
    tm_block_lanes(blocks, at, header);
    tm_split_f16(header[0], &w->scale, &w->minimum);
    tm_read_nibbles(blocks, at + offsetof(tm_q5_0, nibbles), w->codes);
    tm_add_fifth_bit_lanes(tm_or(tm_shr32(header[0], 16), tm_shl32(header[1], 16)), w->codes);
}

TM_INLINE void tm_read_q5_1(tm_blocks blocks, size_t at, tm_lane_weights *w) {
    tm_ints header[4]; // the scale and the minimum, then the fifth bits
    tm_block_lanes(blocks, at, header);
    tm_split_f16(header[0], &w->scale, &w->minimum);
    w->minimum = tm_fma(w->scale, tm_set_float(16), w->minimum);
    tm_read_nibbles(blocks, at + offsetof(tm_q5_1, nibbles), w->codes);
    tm_add_fifth_bit_lanes(header[1], w->codes);
}

// Levels are doubled and the scale halved, which makes the two smallest scales subnormal.
TM_INLINE void tm_read_mxfp4(tm_blocks blocks, size_t at, tm_lane_weights *w) {
    static const int8_t levels[16] = {16, 17, 18, 19, 20, 22, 24, 28, 16, 15, 14, 13, 12, 10, 8, 4};
    tm_read_nibbles(blocks, at + offsetof(tm_mxfp4, nibbles), w->codes);
    tm_look_up_codes(tm_load_table(levels), w->codes);
    const tm_ints exponents = tm_and(tm_block_fours(blocks, at), tm_set32(255));
    const tm_ints normal = tm_shl32(tm_add32(exponents, tm_set32(-1)), 23);
    const tm_ints subnormal = tm_shl32(tm_add32(exponents, tm_set32(1)), 21);
    w->scale = tm_as_floats(tm_max32(normal, subnormal));
}

// ---- Eight bits: a weight is its signed code times the scale. ----

// Codes are stored with TM_CODE_BIAS added. For 16-bit sums odd ones are then inverted, to
// 127 - code, as sums16/quad.h explains.
TM_INLINE tm_ints tm_bias_bytes(tm_ints codes) {
    return tm_xor(codes, tm_set8((int8_t)TM_CODE_BIAS));
}

TM_INLINE tm_ints tm_invert_odd_bytes(tm_ints codes) {
    return TM_SUM_BITS == 16 ? tm_xor(codes, tm_set16(-256)) : codes;
}

TM_INLINE void tm_read_q8_codes(tm_blocks blocks, size_t at, tm_ints codes[8]) {
    tm_block_lanes(blocks, at, codes);
    tm_block_lanes(blocks, at + 16, codes + 4);
    TM_UNROLL for (int s = 0; s < 8; s++) {
        codes[s] = tm_xor(codes[s], tm_invert_odd_bytes(tm_bias_bytes(tm_set32(0))));
    }
}

TM_INLINE void tm_read_q8_0(tm_blocks blocks, size_t at, tm_lane_weights *w) {
    tm_read_q8_codes(blocks, at + offsetof(tm_q8_0, codes), w->codes);
    w->scale = tm_block_f16(blocks, at);
}

TM_INLINE void tm_read_q8_0_v2(tm_blocks blocks, size_t at, tm_lane_weights *w) {
    tm_read_q8_codes(blocks, at + offsetof(tm_q8_0_v2, codes), w->codes);
    w->scale = tm_as_floats(tm_block_fours(blocks, at));
}

TM_INLINE void tm_read_iq4_codes(tm_blocks blocks, size_t at, tm_ints codes[8]) {
    static const int8_t levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                      1,    13,   25,  38,  53,  69,  89,  113};
    tm_read_nibbles(blocks, at, codes);
    tm_look_up_codes(tm_bias_bytes(tm_load_table(levels)), codes);
    TM_UNROLL for (int s = 0; s < 8; s++) codes[s] = tm_invert_odd_bytes(codes[s]);
}

TM_INLINE void tm_read_iq4_nl(tm_blocks blocks, size_t at, tm_lane_weights *w) {
    tm_read_iq4_codes(blocks, at + offsetof(tm_iq4_nl, nibbles), w->codes);
    w->scale = tm_block_f16(blocks, at);
}

// Each lane's factor for its one of `groups`, from an iq4_xs block's first and second four bytes.
TM_INLINE tm_floats tm_iq4_xs_factors(tm_ints first, tm_ints second, tm_ints groups) {
    const tm_ints lows = tm_shr32_each(second, tm_shl32(groups, 2));
    const tm_ints highs = tm_shr32_each(first, tm_add32(tm_shl32(groups, 1), tm_set32(12)));
    return tm_to_floats(
        tm_add32(tm_or(tm_and(lows, tm_set32(15)), tm_and(highs, tm_set32(0x30))), tm_set32(-32)));
}

// Gives `store` each block of a unit of a tile's panel: first the lanes of one side, then the
// other's.
typedef void tm_block_store(const tm_lane_weights *block, void *panel, int64_t b, size_t side);

TM_INLINE void tm_unpack_blocks(const tm_panel_rows *w, int64_t first, int64_t count,
                                size_t block_bytes, tm_block_reader read, tm_block_store store,
                                void *panel) {
    TM_KEEP_LOOP for (size_t side = 0; side < 2; side++) {
        const uint8_t *rows[TM_LANES];
        memcpy(rows, w->rows + TM_LANES * side, sizeof rows);
        for (int64_t b = 0; b < count / 32; b++) {
            tm_lane_weights block;
            block.minimum = tm_set_float(0);
            read((tm_blocks){rows, 0}, (size_t)(first / 32 + b) * block_bytes, &block);
            store(&block, panel, b, side);
        }
    }
}

// Its groups of 32 become blocks, each with its own scale.
TM_INLINE void tm_unpack_iq4_xs(const tm_panel_rows *w, int64_t first, tm_block_store store,
                                void *panel) {
    const size_t at = (size_t)(first / TM_UNIT) * sizeof(tm_iq4_xs);
    TM_KEEP_LOOP for (size_t side = 0; side < 2; side++) {
        const uint8_t *rows[TM_LANES];
        tm_ints header[4];
        tm_floats scale, unused;
        memcpy(rows, w->rows + TM_LANES * side, sizeof rows);
        tm_load_transposed(rows, at, header);
        tm_split_f16(header[0], &scale, &unused);
        TM_KEEP_LOOP for (int b = 0; b < 8; b++) {
            tm_lane_weights block;
            tm_read_iq4_codes((tm_blocks){rows, 0},
                              at + offsetof(tm_iq4_xs, nibbles) + 16 * (size_t)b, block.codes);
            block.scale = tm_mulf(scale, tm_iq4_xs_factors(header[0], header[1], tm_set32(b)));
            block.minimum = tm_set_float(0);
            store(&block, panel, b, side);
        }
    }
}

// These define unpack_TYPE, a tile kernel's `unpack`.
#define TM_UNPACK_PANEL(type, store)                                                               \
    static void unpack_##type(const tm_panel_rows *w, int64_t first, int64_t count, void *panel) { \
        tm_unpack_blocks(w, first, count, sizeof(tm_##type), tm_read_##type, store, panel);        \
    }
#define TM_UNPACK_IQ4_XS_PANEL(store)                                                              \
    static void unpack_iq4_xs(const tm_panel_rows *w, int64_t first, int64_t count, void *panel) { \
        (void)count;                                                                               \
        tm_unpack_iq4_xs(w, first, store, panel);                                                  \
    }
