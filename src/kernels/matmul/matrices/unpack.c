// Brings each type's weights into the AMX tile's panel, by way of the other tiles' readers.
#include "kernels/matmul/groups.h"
#include "kernels/matmul/matrices/readers.h"

// They span three quarters of a bf16's step, which balances each weight's own error against what a
// group's have in common. In bit-reversed order, any few neighbours are spread evenly.
#define AT(place) (0x8000 + (2 * (place)-31) * 0x300)
#define FOUR(first) AT(first), AT((first) + 16), AT((first) + 8), AT((first) + 24)
#define SIXTEEN(first) FOUR(first), FOUR((first) + 4), FOUR((first) + 2), FOUR((first) + 6)
const int32_t TM_OWN(thresholds)[32] = {SIXTEEN(0), SIXTEEN(1)};

static void unpack_bf16(const tm_panel_rows *w, int64_t first, int64_t count, void *unpacked) {
    tm_matrix_panel *out = unpacked;
    const int64_t whole = tm_round_up(count, 2 * TM_MATRIX_SIDE);
    for (int side = 0; side < 2; side++) {
        uint16_t padded[TM_LANES][TM_UNIT];
        const uint8_t *rows[TM_LANES];
        for (int r = 0; r < TM_LANES; r++) {
            rows[r] = w->rows[TM_LANES * side + r] + 2 * first;
            if (count < whole)
                rows[r] =
                    memcpy(memset(padded[r], 0, sizeof padded[r]), rows[r], 2 * (size_t)count);
        }
        for (size_t pair = 0; pair < (size_t)whole / 2; pair += 4) {
            tm_ints pairs[4];
            tm_load_transposed(rows, 4 * pair, pairs);
            TM_UNROLL for (size_t i = 0; i < 4; i++) out->pairs[pair + i][side] = pairs[i];
        }
    }
}

TM_MATRIX_KERNEL(bf16, TUNEMUL_BF16, unpack_bf16);

// ---- Types with a scale for each 32 values ----

#define STORE(name, centre)                                                                        \
    TM_INLINE void store_##name(const tm_lane_weights *block, void *out, int64_t b, size_t side) { \
        const tm_code_line line =                                                                  \
            tm_line_of(block->scale, block->minimum, centre, (centre) < 128);                      \
        TM_UNROLL for (size_t s = 0; s < 8; s++) {                                                 \
            tm_store_codes(block->codes[s], line, out, 8 * (size_t)b + s, side);                   \
        }                                                                                          \
    }

STORE(plain, 0)
STORE(four_bits, 8)
STORE(five_bits, 16)
STORE(bytes, TM_CODE_BIAS)

// Its reader leaves a minimum that means nothing.
TM_INLINE void store_q5_0(const tm_lane_weights *block, void *out, int64_t b, size_t side) {
    tm_lane_weights own = *block;
    own.minimum = tm_set_float(0);
    store_five_bits(&own, out, b, side);
}

#define BLOCK_KERNEL(type, type_id, store)                                                         \
    TM_UNPACK_PANEL(type, store)                                                                   \
    TM_MATRIX_KERNEL(type, type_id, unpack_##type)

BLOCK_KERNEL(q4_0, TUNEMUL_Q4_0, store_four_bits);
BLOCK_KERNEL(q4_1, TUNEMUL_Q4_1, store_plain);
BLOCK_KERNEL(q5_0, TUNEMUL_Q5_0, store_q5_0);
BLOCK_KERNEL(q5_1, TUNEMUL_Q5_1, store_five_bits);
BLOCK_KERNEL(mxfp4, TUNEMUL_MXFP4, store_five_bits);
BLOCK_KERNEL(q8_0, TUNEMUL_Q8_0, store_bytes);
BLOCK_KERNEL(iq4_nl, TUNEMUL_IQ4_NL, store_bytes);

TM_UNPACK_IQ4_XS_PANEL(store_bytes)
TM_MATRIX_KERNEL(iq4_xs, TUNEMUL_IQ4_XS, unpack_iq4_xs);

// ---- The K types ----

typedef struct layout {
    tm_codes_reader *read_codes;
    tm_scales_reader *read_scales;
    size_t block_bytes;
    int centre; // 0 for the types that have minimums
    bool has_runs;
} layout;

TM_INLINE void unpack_groups(const tm_panel_rows *w, int64_t first, layout type,
                             tm_matrix_panel *out) {
    const size_t block = (size_t)(first / TM_UNIT) * type.block_bytes;
    const size_t groups = type.has_runs ? 8 : 16;
    TM_KEEP_LOOP for (size_t side = 0; side < 2; side++) {
        const uint8_t *rows[TM_LANES];
        memcpy(rows, w->rows + TM_LANES * side, sizeof rows);
        tm_group_scales scales;
        type.read_scales(rows, block, &scales);
        tm_code_line lines[16];
        TM_UNROLL for (size_t group = 0; group < groups; group++) {
            tm_floats minimum = tm_set_float(0);
            if (type.centre == 0)
                minimum = tm_fnma(tm_to_floats(tm_signed_byte(scales.minimums, group)),
                                  scales.minimum_scale, minimum);
            lines[group] = tm_line_of(
                tm_mulf(tm_to_floats(tm_signed_byte(scales.factors, group)), scales.scale), minimum,
                type.centre, true);
        }
        TM_KEEP_LOOP for (size_t part = 0; part < 4; part++) {
            const size_t half = part / 2, group = part % 2;
            tm_ints runs[4][4];
            type.read_codes(rows, block + 16 * group, half, tm_load_transposed, runs);
            TM_UNROLL for (size_t i = 0; i < 16; i++) {
                const size_t run = 4 * half + i / 4;
                const tm_code_line *line = &lines[type.has_runs ? run : 2 * run + group];
                tm_store_codes(runs[i % 4][i / 4], (tm_code_line){line->scale, line->offset, true},
                               out, 8 * run + 4 * group + i % 4, side);
            }
        }
    }
}

#define GROUP_KERNEL(type, type_id, ...)                                                           \
    static void unpack_##type(const tm_panel_rows *w, int64_t first, int64_t count, void *out) {   \
        (void)count;                                                                               \
        unpack_groups(w, first,                                                                    \
                      (layout){tm_codes_##type, tm_scales_##type, sizeof(tm_##type), __VA_ARGS__}, \
                      out);                                                                        \
    }                                                                                              \
    TM_MATRIX_KERNEL(type, type_id, unpack_##type)

GROUP_KERNEL(q2_k, TUNEMUL_Q2_K, 0, false);
GROUP_KERNEL(q3_k, TUNEMUL_Q3_K, 4, false);
GROUP_KERNEL(q4_k, TUNEMUL_Q4_K, 0, true);
GROUP_KERNEL(q5_k, TUNEMUL_Q5_K, 0, true);
GROUP_KERNEL(q6_k, TUNEMUL_Q6_K, 32, false);

// ---- Types with a reader ----

void TM_OWN(unpack_levels)(const tm_reader *type, const tm_panel_rows *w, int64_t first,
                           int64_t count, tm_matrix_panel *out) {
    tm_read_panel read;
    TM_OWN(unpack_read)(type, w, first, count, &read);
    for (size_t run = 0; run < (size_t)count / 32; run++) {
        TM_UNROLL for (size_t i = 0; i < 4; i++) {
            const size_t group = 2 * run + i / 2, side = i % 2;
            const tm_ints scale = read.multipliers[read.by_groups ? group : run][0][side];
            const tm_code_line line =
                tm_line_of(tm_as_floats(scale), tm_set_float(0), TM_READ_BIAS, true);
            TM_UNROLL for (size_t s = 0; s < 4; s++) {
                tm_store_codes(read.codes[4 * group + s][side], line, out, 4 * group + s, side);
            }
        }
    }
}
