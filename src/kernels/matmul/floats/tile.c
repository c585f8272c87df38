// Large batches in F32: the float types, and any other type or stride by way of its
// decoder.
#include "kernels/matmul/tile.h"
#include "kernels/matmul/floats/floats.h"

enum { ROWS = TM_ROOMY ? 2 * TM_TILE_ROWS : TM_TILE_ROWS, STEPS = TM_UNIT / TM_LANE_VALUES };

typedef struct panel {
    tm_floats values[STEPS][2];
} panel;

// 16 bytes of each row, as 4 or 8 steps of a side.
TM_INLINE void transpose_sixteen(const uint8_t *const rows[TM_LANES], size_t at, tunemul_type type,
                                 tm_floats (*steps)[2], size_t side) {
    tm_ints v[4];
    tm_load_transposed(rows, at, v);
    TM_UNROLL for (size_t j = 0; j < 4; j++) {
        if (tm_fills_lanes(type)) {
            steps[j][side] = tm_as_floats(v[j]);
        } else if (type == TUNEMUL_F16) {
            tm_split_f16(v[j], &steps[2 * j][side], &steps[2 * j + 1][side]);
        } else {
            steps[2 * j][side] = tm_as_floats(tm_shl32(v[j], 16));
            steps[2 * j + 1][side] = tm_as_floats(tm_and(v[j], tm_set32(-0x10000)));
        }
    }
}

// Rows of `count` weights become one side of the panel, which has room for the padded end.
TM_INLINE void transpose(const uint8_t *const rows[TM_LANES], int64_t first, int64_t count,
                         tunemul_type type, panel *out, size_t side) {
    const int64_t bytes = tm_float_bytes(type), stride = 16 / bytes;
    int64_t i = 0;
    for (; i + stride <= count; i += stride)
        transpose_sixteen(rows, (size_t)((first + i) * bytes), type,
                          out->values + i / TM_LANE_VALUES, side);
    if (i == count) return;
    uint8_t padded[TM_LANES][16] = {0};
    const uint8_t *ends[TM_LANES];
    for (int r = 0; r < TM_LANES; r++)
        ends[r] = memcpy(padded[r], rows[r] + (first + i) * bytes, (size_t)((count - i) * bytes));
    transpose_sixteen(ends, 0, type, out->values + i / TM_LANE_VALUES, side);
}

TM_INLINE void unpack_floats(const tm_panel_rows *w, int64_t first, int64_t count,
                             tunemul_type type, panel *out) {
    TM_KEEP_LOOP for (size_t side = 0; side < 2; side++) {
        const uint8_t *rows[TM_LANES];
        memcpy(rows, w->rows + TM_LANES * side, sizeof rows);
        transpose(rows, first, count, type, out, side);
    }
}

static void unpack_bf16(const tm_panel_rows *w, int64_t first, int64_t count, void *unpacked) {
    unpack_floats(w, first, count, TUNEMUL_BF16, unpacked);
}

#if TM_LANE_VALUES == 1
static void unpack_f16(const tm_panel_rows *w, int64_t first, int64_t count, void *unpacked) {
    unpack_floats(w, first, count, TUNEMUL_F16, unpacked);
}

static void unpack_f32(const tm_panel_rows *w, int64_t first, int64_t count, void *unpacked) {
    unpack_floats(w, first, count, TUNEMUL_F32, unpacked);
}

static void unpack_f8_e4m3(const tm_panel_rows *w, int64_t first, int64_t count, void *unpacked) {
    for (int side = 0; side < 2; side++) {
        float decoded[TM_LANES][TM_UNIT];
        const uint8_t *rows[TM_LANES];
        for (int r = 0; r < TM_LANES; r++) {
            const uint8_t *from = w->rows[TM_LANES * side + r] + first;
            int64_t i = 0;
            for (; i + TM_LANES <= count; i += TM_LANES)
                tm_store_floats(decoded[r] + i, tm_load_e4m3(from + i));
            if (i < count)
                tm_store_floats(decoded[r] + i,
                                tm_load_last_weights(from + i, TUNEMUL_F8_E4M3, count - i));
            rows[r] = (const uint8_t *)decoded[r];
        }
        transpose(rows, 0, count, TUNEMUL_F32, unpacked, (size_t)side);
    }
}

static void unpack_any(const tm_panel_rows *w, int64_t first, int64_t count, void *unpacked) {
    if (tm_unpack_transposed(w, TM_TILE_COLUMNS, first, count, unpacked)) return;
    for (int side = 0; side < 2; side++) {
        float decoded[TM_LANES][TM_UNIT];
        const uint8_t *rows[TM_LANES];
        for (int r = 0; r < TM_LANES; r++) {
            tm_decode_row(w, TM_LANES * side + r, first, count, decoded[r]);
            rows[r] = (const uint8_t *)decoded[r];
        }
        transpose(rows, 0, count, TUNEMUL_F32, unpacked, (size_t)side);
    }
}
#endif

TM_INLINE void multiply(const panel *w, const float *x, size_t step, tm_floats sums[][2],
                        size_t rows) {
    const tm_floats left = w->values[step][0], right = w->values[step][1];
    TM_UNROLL for (size_t row = 0; row < rows; row++) {
        const tm_floats value = tm_set_float(x[row * TM_X_ROW + step]);
        sums[row][0] = tm_accumulate_lanes(sums[row][0], left, value);
        sums[row][1] = tm_accumulate_lanes(sums[row][1], right, value);
    }
}

TM_INLINE void tile_rows(const panel *w, const float *x, int64_t count, float *totals,
                         tm_upcoming *upcoming, size_t rows) {
    tm_floats sums[ROWS][2];
    TM_UNROLL for (size_t i = 0; i < 2 * rows; i++) sums[i / 2][i % 2] = tm_set_float(0);
    const size_t steps = (size_t)(count + TM_LANE_VALUES - 1) / TM_LANE_VALUES;
    size_t step = 0;
    for (; step + 4 <= steps; step += 4) {
        tm_prefetch_upcoming(upcoming, STEPS / 4);
        TM_UNROLL for (size_t i = 0; i < 4; i++) multiply(w, x, step + i, sums, rows);
    }
    for (; step < steps; step++) multiply(w, x, step, sums, rows);
    TM_UNROLL for (size_t i = 0; i < 2 * rows; i++) {
        float *total = totals + TM_LANES * i;
        tm_store_floats(total, tm_addf(tm_load_floats(total), sums[i / 2][i % 2]));
    }
}

TM_TILE_FUNCTION(tile_few, TM_TILE_ROWS, tile_rows)

static void tile(const void *w, const void *x, int64_t count, int rows, float *totals,
                 const tm_upcoming *upcoming) {
    tm_upcoming own = *upcoming;
    if (rows <= TM_TILE_ROWS) {
        tile_few(w, x, count, rows, totals, upcoming);
    } else if (TM_ROOMY && rows == ROWS) {
        tile_rows(w, x, count, totals, &own, ROWS);
    } else if (TM_ROOMY) {
        const int half = rows / 2;
        own.bytes /= 2;
        tile_few(w, x, count, half, totals, &own);
        own.at += own.bytes;
        tile_few(w, (const float *)x + half * TM_X_ROW, count, rows - half,
                 totals + half * TM_TILE_COLUMNS, &own);
    }
}

#define KERNEL(kernel_name, type_id, function)                                                     \
    {                                                                                              \
        .name = (kernel_name), .type = (type_id), .isa = TM_TARGET_ISA,                            \
        .strided = (int)(type_id) == TM_ANY_TYPE, .format = &TM_X_FORMAT, .rows = ROWS,            \
        .columns = TM_TILE_COLUMNS, .unpacked_bytes = sizeof(panel),                               \
        .small_batch = TM_ROOMY ? 127 : 64, .unpack = (function), .tile = tile                     \
    }

const tm_kernel TM_OWN(tile_bf16) = KERNEL("tile", TUNEMUL_BF16, unpack_bf16);
#if TM_LANE_VALUES == 1
const tm_kernel TM_OWN(tile_f16) = KERNEL("tile", TUNEMUL_F16, unpack_f16);
const tm_kernel TM_OWN(tile_f32) = KERNEL("tile", TUNEMUL_F32, unpack_f32);
const tm_kernel TM_OWN(tile_f8_e4m3) = KERNEL("tile", TUNEMUL_F8_E4M3, unpack_f8_e4m3);
const tm_kernel TM_OWN(decode_tile) = KERNEL("decode", TM_ANY_TYPE, unpack_any);
#endif
