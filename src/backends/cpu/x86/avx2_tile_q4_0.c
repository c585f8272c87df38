#include "backends/cpu/x86/avx2_rounding.h"
#include "backends/cpu/x86/avx2_tile.h"
#include "types/q4_0.h"

typedef struct activations {
    int8_t codes[8][32];
    float scale[8];
    float offset[8]; // -8 times the sum of the rounded values: removes the nibbles' bias
} activations;

typedef struct panel {
    struct {
        __m256i codes[8][2];
        __m256 scale[2];
    } blocks[8];
} panel;

static void prepare(const float *x, int64_t count, void *unit) {
    activations *out = unit;
    __m256i blocks[8], lanes[8];
    float scales[8];
    tm_round_blocks(x, count, blocks, scales);
    memcpy(out->codes, blocks, sizeof blocks);
    memcpy(out->scale, scales, sizeof scales);
    tm_transpose_blocks(blocks, lanes);
    const __m256 sums = _mm256_mul_ps(tm_widen(tm_sum_bytes(lanes, 8)), _mm256_loadu_ps(scales));
    _mm256_store_ps(out->offset, _mm256_mul_ps(sums, _mm256_set1_ps(-8)));
}

static const tm_format format = {sizeof(activations), prepare};

static void unpack_q4_0(const tm_panel_rows *w, int64_t first, int64_t count, void *unpacked) {
    panel *out = unpacked;
    for (size_t side = 0; side < 2; side++) {
        const uint8_t *rows[8];
        memcpy(rows, w->rows + 8 * side, sizeof rows);
        for (int64_t b = 0; b < count / 32; b++) {
            const size_t block = (size_t)(first / 32 + b) * sizeof(tm_q4_0);
            __m256i nibbles[4];
            tm_load_transposed(rows, block + offsetof(tm_q4_0, nibbles), nibbles);
            TM_UNROLL for (int s = 0; s < 4; s++) {
                out->blocks[b].codes[s][side] = tm_low_nibbles(nibbles[s]);
                out->blocks[b].codes[s + 4][side] = tm_high_nibbles(nibbles[s]);
            }
            out->blocks[b].scale[side] = tm_gather_halves(rows, block + offsetof(tm_q4_0, scale));
        }
    }
}

// A 16-bit lane gathers 16 products: at most 16 * 15 * 127 = 30480.
TM_INLINE void tile_rows(const panel *w, const activations *x, int64_t count, float *totals,
                         tm_upcoming *upcoming, size_t rows) {
    TM_KEEP_LOOP for (int64_t b = 0; b < count / 32; b++) {
        __m256i sums[TM_TILE_ROWS][2];
        tm_tile_products(w->blocks[b].codes, x->codes[b], sizeof *x, 8, false, sums, upcoming,
                         rows);
        TM_UNROLL for (size_t i = 0; i < 2 * rows; i++) {
            sums[i / 2][i % 2] = _mm256_castps_si256(tm_widen(sums[i / 2][i % 2]));
            TM_PIN(sums[i / 2][i % 2]);
        }
        __m256 w_scales[2] = {w->blocks[b].scale[0], w->blocks[b].scale[1]};
        TM_PIN(w_scales[0]);
        TM_PIN(w_scales[1]);
        TM_UNROLL for (size_t row = 0; row < rows; row++) {
            const __m256 scale = _mm256_set1_ps(x[row].scale[b]);
            const __m256 offset = _mm256_set1_ps(x[row].offset[b]);
            TM_UNROLL for (size_t side = 0; side < 2; side++) {
                tm_tile_add(totals, row, side,
                            _mm256_fmadd_ps(_mm256_castsi256_ps(sums[row][side]), scale, offset),
                            w_scales[side]);
            }
        }
        tm_tile_keep_totals();
    }
}

TM_TILE_FUNCTION(tile, TM_TILE_ROWS, tile_rows)
TM_TILE_KERNEL(q4_0, TUNEMUL_Q4_0, format, TM_TILE_ROWS, tile);
