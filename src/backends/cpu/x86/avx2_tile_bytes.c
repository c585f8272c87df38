// Types whose codes use all eight bits, on activations in quads.
#include "backends/cpu/x86/avx2_blocks.h"
#include "backends/cpu/x86/avx2_tile.h"

// Eight sums, four vectors of weights, two products and two more in flight.
enum { ROWS = 4 };

typedef struct panel {
    struct {
        __m256i codes[4][2][2]; // in the order of tm_quad_block's
        __m256 scale[2];
    } blocks[8];
} panel;

TM_INLINE void store_block(const tm_lane_weights *block, panel *out, int64_t b, size_t side) {
    TM_UNROLL for (int s = 0; s < 8; s++) out->blocks[b].codes[s % 4][s / 4][side] =
        block->codes[s];
    out->blocks[b].scale[side] = block->scale;
}

TM_INLINE void unpack(const tm_panel_rows *w, int64_t first, int64_t count, size_t block_bytes,
                      tm_block_reader read, panel *out) {
    for (size_t side = 0; side < 2; side++) {
        const uint8_t *rows[8];
        memcpy(rows, w->rows + 8 * side, sizeof rows);
        for (int64_t b = 0; b < count / 32; b++) {
            tm_lane_weights block;
            read(rows, (size_t)(first / 32 + b) * block_bytes, &block);
            store_block(&block, out, b, side);
        }
    }
}

static void unpack_q8_0(const tm_panel_rows *w, int64_t first, int64_t count, void *unpacked) {
    unpack(w, first, count, sizeof(tm_q8_0), tm_read_q8_0, unpacked);
}

static void unpack_iq4_nl(const tm_panel_rows *w, int64_t first, int64_t count, void *unpacked) {
    unpack(w, first, count, sizeof(tm_iq4_nl), tm_read_iq4_nl, unpacked);
}

static void unpack_iq4_xs(const tm_panel_rows *w, int64_t first, int64_t count, void *unpacked) {
    (void)count;
    const size_t at = (size_t)(first / TM_UNIT) * sizeof(tm_iq4_xs);
    for (size_t side = 0; side < 2; side++) {
        const uint8_t *rows[8];
        __m256i header[4];
        memcpy(rows, w->rows + 8 * side, sizeof rows);
        tm_load_transposed(rows, at, header);
        const __m256 scale = tm_gather_halves(rows, at);
        TM_KEEP_LOOP for (int b = 0; b < 8; b++) {
            tm_lane_weights block;
            tm_read_iq4_codes(rows, at + offsetof(tm_iq4_xs, nibbles) + 16 * (size_t)b,
                              block.codes);
            block.scale =
                _mm256_mul_ps(scale, tm_iq4_xs_factors(header[0], header[1], _mm256_set1_epi32(b)));
            store_block(&block, unpacked, b, side);
        }
    }
}

TM_INLINE void block_dots(const __m256i codes[4][2][2], const tm_quad_activations *x, int64_t b,
                          __m256i dots[ROWS][2], tm_upcoming *upcoming, size_t rows) {
    TM_UNROLL for (int s = 0; s < 4; s++) {
        if (s % 2 == 0) tm_prefetch_upcoming(upcoming, TM_UNIT / 16);
        __m256i w[2][2];
        TM_UNROLL for (int i = 0; i < 4; i++) {
            w[i / 2][i % 2] = codes[s][i / 2][i % 2];
            TM_PIN(w[i / 2][i % 2]);
        }
        TM_UNROLL for (size_t row = 0; row < rows; row++) {
            const tm_quad_block *block = &x[row].blocks[b];
            __m256i sums[2];
            TM_UNROLL for (int half = 0; half < 2; half++) {
                __m256i four = tm_broadcast_bytes(block->codes[s][half]);
                TM_PIN(four);
                TM_UNROLL for (int side = 0; side < 2; side++) {
                    const __m256i pairs = _mm256_maddubs_epi16(w[half][side], four);
                    sums[side] = half > 0 ? _mm256_add_epi16(sums[side], pairs) : pairs;
                    TM_PIN(sums[side]);
                }
            }
            const __m256i steps = tm_broadcast_bytes(block->steps[s]);
            TM_UNROLL for (int side = 0; side < 2; side++) {
                const __m256i wide = _mm256_madd_epi16(sums[side], steps);
                dots[row][side] = s > 0 ? _mm256_add_epi32(dots[row][side], wide) : wide;
                TM_PIN(dots[row][side]);
            }
        }
    }
}

TM_INLINE void tile_rows(const panel *w, const tm_quad_activations *x, int64_t count, float *totals,
                         tm_upcoming *upcoming, size_t rows) {
    TM_KEEP_LOOP for (int64_t b = 0; b < count / 32; b++) {
        __m256i dots[ROWS][2];
        block_dots(w->blocks[b].codes, x, b, dots, upcoming, rows);
        TM_UNROLL for (size_t row = 0; row < rows; row++) {
            const __m256 scale = _mm256_set1_ps(x[row].blocks[b].scale);
            const __m256 offset = _mm256_set1_ps(x[row].blocks[b].offset);
            TM_UNROLL for (size_t side = 0; side < 2; side++) {
                tm_tile_add(totals, row, side,
                            _mm256_fmadd_ps(_mm256_cvtepi32_ps(dots[row][side]), scale, offset),
                            w->blocks[b].scale[side]);
            }
        }
        tm_tile_keep_totals();
    }
}

TM_TILE_FUNCTION(tile, ROWS, tile_rows)
TM_TILE_KERNEL(q8_0, TUNEMUL_Q8_0, tm_quad_format, ROWS, tile);
TM_TILE_KERNEL(iq4_nl, TUNEMUL_IQ4_NL, tm_quad_format, ROWS, tile);
TM_TILE_KERNEL(iq4_xs, TUNEMUL_IQ4_XS, tm_quad_format, ROWS, tile);
