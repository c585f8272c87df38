#include "backends/cpu/x86/avx2_k_scales.h"
#include "types/q4_k.h"

// Groups 2p and 2p + 1 are runs A and B of pair p.
typedef struct panel {
    __m256i codes[4][16][2];
    tm_k_panel_scales scales;
} panel;

static void unpack_q4_k(const tm_panel_rows *w, int64_t first, int64_t count, void *unpacked) {
    (void)count;
    panel *out = unpacked;
    const size_t block = (size_t)(first / TM_UNIT) * sizeof(tm_q4_k);
    for (size_t side = 0; side < 2; side++) {
        const uint8_t *rows[8];
        memcpy(rows, w->rows + 8 * side, sizeof rows);
        tm_unpack_k_scales(rows, block, &out->scales, side);
        TM_KEEP_LOOP for (size_t part = 0; part < 8; part++) {
            __m256i nibbles[4];
            tm_load_byte_pairs(rows, block + offsetof(tm_q4_k, nibbles) + 16 * part, nibbles);
            TM_UNROLL for (size_t i = 0; i < 4; i++) {
                tm_store_paired(tm_low_nibbles(nibbles[i]), tm_high_nibbles(nibbles[i]),
                                &out->codes[part / 2][part % 2 * 8 + 2 * i], side);
            }
        }
    }
}

TM_INLINE void tile_rows(const panel *w, const tm_paired_activations *x, int64_t count,
                         float *totals, tm_upcoming *upcoming, size_t rows) {
    (void)count;
    __m256i dots[TM_TILE_ROWS][2];
    TM_KEEP_LOOP for (size_t pair = 0; pair < 4; pair++) {
        __m256i sums[TM_TILE_ROWS][2];
        tm_tile_products(w->codes[pair], (const int8_t *)x + 64 * pair, sizeof *x, 16, false, sums,
                         upcoming, rows);
        tm_paired_widen(sums, w->scales.factors[pair], pair == 0, dots, rows);
    }
    TM_UNROLL for (size_t row = 0; row < rows; row++) {
        __m256i minimums[2] = {0};
        TM_UNROLL for (size_t pair = 0; pair < 4; pair++) {
            const __m256i sums = tm_broadcast_bytes(x[row].sums[2 * pair]);
            TM_UNROLL for (size_t side = 0; side < 2; side++) {
                minimums[side] = _mm256_add_epi32(
                    minimums[side], _mm256_madd_epi16(sums, w->scales.minimums[pair][side]));
            }
        }
        TM_UNROLL for (size_t side = 0; side < 2; side++) {
            const __m256 value = _mm256_fnmadd_ps(
                _mm256_cvtepi32_ps(minimums[side]), w->scales.minimum_scale[side],
                _mm256_mul_ps(_mm256_cvtepi32_ps(dots[row][side]), w->scales.scale[side]));
            tm_tile_add(totals, row, side, value, _mm256_set1_ps(x[row].scale));
        }
    }
}

TM_TILE_FUNCTION(tile, TM_TILE_ROWS, tile_rows)
TM_TILE_KERNEL(q4_k, TUNEMUL_Q4_K, tm_paired_4_bit_format, TM_TILE_ROWS, tile);
