// Large batches in F32: f16, bf16 and f32 weights, and any other type or stride by way of its
// decoder.
#include "backends/cpu/x86/avx2_floats.h"
#include "backends/cpu/x86/avx2_tile.h"

// Eight rows of `count` weights become one side of the panel.
TM_INLINE void transpose(const uint8_t *const rows[8], int64_t first, int64_t count,
                         tunemul_type type, tm_float_panel *panel, size_t side) {
    int64_t i = 0;
    for (; i + 8 <= count; i += 8) {
        const size_t offset = (size_t)((first + i) * tm_float_bytes(type));
        __m256i v[8];
        if (type == TUNEMUL_F32) {
            tm_load_transposed(rows, offset, v);
            tm_load_transposed(rows, offset + 16, v + 4);
        } else {
            TM_UNROLL for (int r = 0; r < 4; r++) {
                const __m256 low = tm_load_floats(rows[r] + offset, type);
                const __m256 high = tm_load_floats(rows[r + 4] + offset, type);
                v[r] = _mm256_castps_si256(_mm256_permute2f128_ps(low, high, 0x20));
                v[r + 4] = _mm256_castps_si256(_mm256_permute2f128_ps(low, high, 0x31));
            }
            tm_transpose_halves(v);
            tm_transpose_halves(v + 4);
        }
        TM_UNROLL for (int j = 0; j < 8; j++) {
            _mm256_store_si256((void *)&panel->values[i + j][8 * side], v[j]);
        }
    }
    for (; i < count; i++) {
        for (size_t r = 0; r < 8; r++) {
            const __m256 one =
                tm_load_last_floats(rows[r] + (first + i) * tm_float_bytes(type), type, 1);
            panel->values[i][8 * side + r] = _mm256_cvtss_f32(one);
        }
    }
}

TM_INLINE void unpack_floats(const tm_panel_rows *w, int64_t first, int64_t count,
                             tunemul_type type, tm_float_panel *panel) {
    for (size_t side = 0; side < 2; side++) {
        const uint8_t *rows[8];
        memcpy(rows, w->rows + 8 * side, sizeof rows);
        transpose(rows, first, count, type, panel, side);
    }
}

static void unpack_f16(const tm_panel_rows *w, int64_t first, int64_t count, void *unpacked) {
    unpack_floats(w, first, count, TUNEMUL_F16, unpacked);
}

static void unpack_bf16(const tm_panel_rows *w, int64_t first, int64_t count, void *unpacked) {
    unpack_floats(w, first, count, TUNEMUL_BF16, unpacked);
}

static void unpack_f32(const tm_panel_rows *w, int64_t first, int64_t count, void *unpacked) {
    unpack_floats(w, first, count, TUNEMUL_F32, unpacked);
}

static void unpack_any(const tm_panel_rows *w, int64_t first, int64_t count, void *unpacked) {
    if (tm_unpack_transposed(w, first, count, unpacked)) return;
    for (int side = 0; side < 2; side++) {
        float decoded[8][TM_UNIT];
        const uint8_t *rows[8];
        for (int r = 0; r < 8; r++) {
            tm_decode_row(w, 8 * side + r, first, count, decoded[r]);
            rows[r] = (const uint8_t *)decoded[r];
        }
        transpose(rows, 0, count, TUNEMUL_F32, unpacked, (size_t)side);
    }
}

TM_INLINE void multiply(const tm_float_panel *w, const float *x, size_t step, __m256 sums[][2],
                        size_t rows) {
    const __m256 left = _mm256_load_ps(w->values[step]),
                 right = _mm256_load_ps(w->values[step] + 8);
    TM_UNROLL for (size_t row = 0; row < rows; row++) {
        const __m256 value = _mm256_set1_ps(x[row * TM_FLOAT_ROW + step]);
        sums[row][0] = tm_accumulate(sums[row][0], left, value);
        sums[row][1] = tm_accumulate(sums[row][1], right, value);
    }
}

TM_INLINE void tile_rows(const tm_float_panel *w, const float *x, int64_t count, float *totals,
                         tm_upcoming *upcoming, size_t rows) {
    __m256 sums[TM_TILE_ROWS][2];
    TM_UNROLL for (size_t i = 0; i < 2 * rows; i++) sums[i / 2][i % 2] = _mm256_setzero_ps();
    size_t step = 0;
    for (; step + 4 <= (size_t)count; step += 4) {
        tm_prefetch_upcoming(upcoming, TM_UNIT / 4);
        TM_UNROLL for (size_t i = 0; i < 4; i++) multiply(w, x, step + i, sums, rows);
    }
    for (; step < (size_t)count; step++) multiply(w, x, step, sums, rows);
    TM_UNROLL for (size_t i = 0; i < 2 * rows; i++) {
        _mm256_store_ps(totals + 8 * i,
                        _mm256_add_ps(_mm256_load_ps(totals + 8 * i), sums[i / 2][i % 2]));
    }
}

TM_TILE_FUNCTION(tile, TM_TILE_ROWS, tile_rows)

#define KERNEL(kernel_name, type_id, function)                                                     \
    {                                                                                              \
        .name = (kernel_name), .type = (type_id), .isa = TM_ISA_AVX2,                              \
        .strided = (int)(type_id) == TM_ANY_TYPE, .format = &tm_float_format,                      \
        .rows = TM_TILE_ROWS, .unpacked_bytes = sizeof(tm_float_panel), .small_batch = 64,         \
        .unpack = (function), .tile = tile                                                         \
    }

const tm_kernel tm_avx2_tile_f16 = KERNEL("avx2-tile", TUNEMUL_F16, unpack_f16);
const tm_kernel tm_avx2_tile_bf16 = KERNEL("avx2-tile", TUNEMUL_BF16, unpack_bf16);
const tm_kernel tm_avx2_tile_f32 = KERNEL("avx2-tile", TUNEMUL_F32, unpack_f32);
const tm_kernel tm_avx2_decode_tile = KERNEL("avx2-decode", TM_ANY_TYPE, unpack_any);
