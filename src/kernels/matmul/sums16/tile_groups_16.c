// K types that widen their sums after each 16 values: q2_K, q3_K and q6_K, whose factors change
// there, and q5_K, whose sums would not fit for longer.
#include "kernels/matmul/groups.h"
#include "kernels/matmul/sums16/paired.h"

// Pair i meets the activations' codes[i]: groups 4j and 4j + 2 for i = 2j, then 4j + 1 and 4j + 3.
// A type either has minimums, or codes that are centred on 32.
typedef struct panel {
    tm_ints codes[8][8][2];
    tm_ints factors[8][2], minimums[8][2];
    tm_floats scale[2], minimum_scale[2];
} panel;

TM_INLINE void store_groups(const tm_ints bytes[4], bool are_runs, tm_ints pairs[8][2],
                            size_t side) {
    TM_UNROLL for (size_t i = 0; i < 8; i++) {
        pairs[i][side] = are_runs ? tm_spread_bytes(bytes[i / 4], i / 2 % 2)
                                  : tm_sar16(i % 2 ? bytes[i / 2] : tm_shl16(bytes[i / 2], 8), 8);
    }
}

TM_INLINE void unpack(const tm_panel_rows *w, size_t block, tunemul_type type,
                      tm_codes_reader read_codes, tm_scales_reader read_scales, panel *out) {
    TM_KEEP_LOOP for (size_t side = 0; side < 2; side++) {
        const uint8_t *rows[TM_LANES];
        memcpy(rows, w->rows + TM_LANES * side, sizeof rows);
        TM_KEEP_LOOP for (size_t part = 0; part < 4; part++) {
            const size_t half = part / 2, group = part % 2;
            const tm_ints lift = tm_set8(type == TUNEMUL_Q3_K ? 32 - 4 : 0);
            tm_ints runs[4][4];
            read_codes(rows, block + 16 * group, half, tm_load_byte_pairs, runs);
            TM_UNROLL for (size_t i = 0; i < 8; i++) {
                const tm_ints *pair = &runs[i / 2][i % 2 * 2];
                tm_store_paired(tm_add8(pair[0], lift), tm_add8(pair[1], lift),
                                &out->codes[4 * half + i % 2 * 2 + group][i / 2 * 2], side);
            }
        }
        tm_group_scales scales;
        read_scales(rows, block, &scales);
        store_groups(scales.factors, type == TUNEMUL_Q5_K, out->factors, side);
        out->scale[side] = scales.scale;
        if (type != TUNEMUL_Q2_K && type != TUNEMUL_Q5_K) continue;
        store_groups(scales.minimums, type == TUNEMUL_Q5_K, out->minimums, side);
        out->minimum_scale[side] = scales.minimum_scale;
    }
}

TM_INLINE void take_minimums(bool are_runs, const panel *w, const tm_paired_activations *x,
                             tm_floats values[2]) {
    tm_ints minimums[2] = {0};
    TM_UNROLL for (size_t i = 0; i < 8; i += are_runs + 1U) {
        const tm_ints sums = tm_broadcast_bytes(are_runs ? x->run_sums[i / 2] : x->sums[i]);
        TM_UNROLL for (size_t side = 0; side < 2; side++) {
            minimums[side] = tm_add32(minimums[side], tm_weigh(sums, w->minimums[i][side]));
        }
    }
    TM_UNROLL for (size_t side = 0; side < 2; side++) {
        values[side] = tm_fnma(tm_to_floats(minimums[side]), w->minimum_scale[side], values[side]);
    }
}

// 16-bit adds wrap, so only the final sum must fit, and it starts at what centres the codes.
TM_INLINE void tile_rows(tunemul_type type, bool heavy, const panel *w,
                         const tm_paired_activations *x, int64_t count, float *totals,
                         tm_upcoming *upcoming, size_t rows) {
    (void)count;
    const bool centred = type == TUNEMUL_Q6_K;
    const size_t steps = heavy ? 4 : 8;
    int32_t centring[TM_TILE_ROWS][TM_UNIT / 4];
    for (size_t row = 0; heavy && centred && row < rows; row++)
        tm_find_centring((const int8_t *)&x[row], steps, 32, centring[row]);
    tm_ints dots[TM_TILE_ROWS][2];
    tm_paired_start(dots, rows);
    TM_KEEP_LOOP for (size_t pair = 0; pair < 8; pair++) {
        TM_UNROLL for (size_t step = 0; step < 8; step += steps) {
            tm_ints sums[TM_TILE_ROWS][2];
            TM_UNROLL for (size_t row = 0; row < rows; row++) {
                if (!centred) continue;
                sums[row][0] = sums[row][1] =
                    heavy ? tm_broadcast_bytes(&centring[row][8 * pair + step])
                          : tm_broadcast_bytes(x[row].centring[pair]);
            }
            tm_tile_products(w->codes[pair] + step, x->codes[pair] + 4 * step, sizeof *x, steps,
                             centred, sums, upcoming, rows);
            tm_paired_widen(sums, w->factors[pair], pair + step == 0, dots, rows);
        }
    }
    tm_paired_finish(dots, rows);
    TM_UNROLL for (size_t row = 0; row < rows; row++) {
        tm_floats values[2];
        TM_UNROLL for (size_t side = 0; side < 2; side++) {
            values[side] = tm_mulf(tm_to_floats(dots[row][side]), w->scale[side]);
        }
        if (!centred) take_minimums(type == TUNEMUL_Q5_K, w, &x[row], values);
        TM_UNROLL for (size_t side = 0; side < 2; side++) {
            tm_tile_add(totals, row, side, values[side], x[row].scale);
        }
    }
}

TM_TILE_FUNCTION(tile_q2_k, TM_TILE_ROWS, tile_rows, TUNEMUL_Q2_K, false)
TM_TILE_FUNCTION(light_q5_k, TM_TILE_ROWS, tile_rows, TUNEMUL_Q5_K, false)
TM_TILE_FUNCTION(heavy_q5_k, TM_TILE_ROWS, tile_rows, TUNEMUL_Q5_K, true)
TM_TILE_FUNCTION(light_q6_k, TM_TILE_ROWS, tile_rows, TUNEMUL_Q6_K, false)
TM_TILE_FUNCTION(heavy_q6_k, TM_TILE_ROWS, tile_rows, TUNEMUL_Q6_K, true)
TM_TILE_BY_WEIGHT(tile_q5_k, tm_paired_activations, has_heavy_group, light_q5_k, heavy_q5_k)
TM_TILE_BY_WEIGHT(tile_q6_k, tm_paired_activations, has_heavy_group, light_q6_k, heavy_q6_k)

#define KERNEL(type, type_id, format, tile)                                                        \
    static void unpack_##type(const tm_panel_rows *w, int64_t first, int64_t count, void *out) {   \
        (void)count;                                                                               \
        unpack(w, (size_t)(first / TM_UNIT) * sizeof(tm_##type), type_id, tm_codes_##type,         \
               tm_scales_##type, out);                                                             \
    }                                                                                              \
    TM_TILE_KERNEL(type, type_id, TM_OWN(format), TM_TILE_ROWS, tile)

KERNEL(q2_k, TUNEMUL_Q2_K, paired_sums_format, tile_q2_k);
KERNEL(q3_k, TUNEMUL_Q3_K, paired_format,
       light_q6_k); // its levels are too small for any unit to be heavy
KERNEL(q5_k, TUNEMUL_Q5_K, paired_format, tile_q5_k);
KERNEL(q6_k, TUNEMUL_Q6_K, paired_format, tile_q6_k);
