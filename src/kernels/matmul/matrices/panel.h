// The AMX tile's panel, and how quantized weights get into it.
//
// It multiplies in bf16, which lets a unit's sums stay in the registers, where integer ones would
// have to come out for each scale. Both X and the weights are rounded to it, which together errs
// less than 8-bit activations do.
#pragma once

#include "kernels/matmul/floats/floats.h"

enum { TM_MATRIX_SIDE = 16, TM_MATRIX_TILE = 2 * TM_MATRIX_SIDE };

// A lane is two consecutive weights of one column.
typedef struct tm_matrix_panel {
    tm_ints pairs[TM_UNIT / 2][2];
} tm_matrix_panel;

// A column's weights in some group are `scale` times their codes plus `offset`.
typedef struct tm_code_line {
    tm_floats scale, offset;
    bool has_seven_bits; // no code is over 127
} tm_code_line;

// For weights that are scale * (code - centre) + minimum.
TM_INLINE tm_code_line tm_line_of(tm_floats scale, tm_floats minimum, int centre,
                                  bool has_seven_bits) {
    const float lift = (float)(centre + (has_seven_bits ? 128 : 0));
    return (tm_code_line){scale, tm_fnma(scale, tm_set_float(lift), minimum), has_seven_bits};
}

// Byte `i` of each lane. Seven bits become the top of the mantissa of 128, which needs no convert.
TM_INLINE tm_floats tm_code_floats(tm_ints codes, int i, bool has_seven_bits) {
    const int at = has_seven_bits ? 16 : 0,
              first = (int)(0x80808080U ^ (0x80U ^ (unsigned)i) << at);
    const int step = 4 << at;
    const tm_ints order = tm_set_eight(first, first + step, first + 2 * step, first + 3 * step,
                                       first, first + step, first + 2 * step, first + 3 * step);
    if (!has_seven_bits) return tm_to_floats(tm_look_up(codes, order));
    return tm_as_floats(
        _mm512_mask_shuffle_epi8(tm_as_ints(tm_set_float(128)), 0x4444444444444444, codes, order));
}

// What is added to the bits of a run's weights before they are cut to bf16. A group has few
// distinct weights. If each were always rounded the same way, their errors would add up against
// activations of one sign, so every place in a run has a threshold of its own.
extern const int32_t TM_OWN(thresholds)[32];

// Stores weights 4 * step to 4 * step + 3 of each column of one side.
TM_INLINE void tm_store_codes(tm_ints codes, tm_code_line line, tm_matrix_panel *out, size_t step,
                              size_t side) {
    const tm_ints high_words = tm_set_eight(0x0302, 0x0706, 0x0b0a, 0x0f0e, //
                                            0x0302, 0x0706, 0x0b0a, 0x0f0e);
    TM_UNROLL for (int pair = 0; pair < 2; pair++) {
        tm_ints bits[2];
        TM_UNROLL for (int i = 0; i < 2; i++) {
            const tm_floats weights = tm_fma(
                tm_code_floats(codes, 2 * pair + i, line.has_seven_bits), line.scale, line.offset);
            bits[i] = tm_add32(tm_as_ints(weights),
                               tm_set32(TM_OWN(thresholds)[step % 8 * 4 + (size_t)(2 * pair + i)]));
        }
        out->pairs[2 * step + (size_t)pair][side] =
            _mm512_mask_shuffle_epi8(bits[1], 0x3333333333333333, bits[0], high_words);
    }
}

void TM_OWN(enter)(tm_thread_state *displaced);
void TM_OWN(leave)(const tm_thread_state *displaced);
void TM_OWN(tile)(const void *w, const void *x, int64_t count, int rows, float *totals,
                  const tm_upcoming *upcoming);

#define TM_MATRIX_KERNEL(suffix, type_id, unpack_function)                                         \
    const tm_kernel TM_OWN(tile_##suffix) = {.name = "tile",                                       \
                                             .type = (type_id),                                    \
                                             .isa = TM_TARGET_ISA,                                 \
                                             .format = &TM_X_FORMAT,                               \
                                             .rows = TM_MATRIX_TILE,                               \
                                             .columns = TM_MATRIX_TILE,                            \
                                             .small_batch = 127,                                   \
                                             .wide_columns = 256,                                  \
                                             .enter = TM_OWN(enter),                               \
                                             .leave = TM_OWN(leave),                               \
                                             .unpacked_bytes = sizeof(tm_matrix_panel),            \
                                             .unpack = (unpack_function),                          \
                                             .tile = TM_OWN(tile)}
