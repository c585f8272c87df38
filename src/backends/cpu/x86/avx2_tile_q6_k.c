#include "backends/cpu/x86/avx2_paired.h"
#include "backends/cpu/x86/avx2_q6_k.h"

// Pair i meets the activations' codes[i]: groups 4j and 4j + 2 for i = 2j, then 4j + 1 and 4j + 3.
typedef struct panel {
    __m256i codes[8][8][2];
    __m256i factors[8][2];
    __m256 scale[2];
} panel;

static void unpack(const tm_panel_rows *w, int64_t first, int64_t count, void *unpacked) {
    (void)count;
    panel *out = unpacked;
    const size_t block = (size_t)(first / TM_UNIT) * sizeof(tm_q6_k);
    for (size_t side = 0; side < 2; side++) {
        const uint8_t *rows[8];
        memcpy(rows, w->rows + 8 * side, sizeof rows);
        TM_KEEP_LOOP for (size_t part = 0; part < 4; part++) {
            const size_t half = part / 2, group = part % 2, at = block + 16 * group;
            __m256i nibbles[2][4], pairs[4], runs[4];
            tm_load_byte_pairs(rows, at + 64 * half, nibbles[0]);
            tm_load_byte_pairs(rows, at + 64 * half + 32, nibbles[1]);
            tm_load_byte_pairs(rows, at + offsetof(tm_q6_k, pairs) + 32 * half, pairs);
            TM_UNROLL for (size_t i = 0; i < 4; i++) {
                tm_q6_k_codes(nibbles[0][i], nibbles[1][i], pairs[i], runs);
                tm_store_paired(runs[0], runs[1], &out->codes[4 * half + group][2 * i], side);
                tm_store_paired(runs[2], runs[3], &out->codes[4 * half + 2 + group][2 * i], side);
            }
        }
        __m256i factors[4];
        tm_load_transposed(rows, block + offsetof(tm_q6_k, factors), factors);
        TM_UNROLL for (size_t j = 0; j < 4; j++) {
            out->factors[2 * j][side] = _mm256_srai_epi16(_mm256_slli_epi16(factors[j], 8), 8);
            out->factors[2 * j + 1][side] = _mm256_srai_epi16(factors[j], 8);
        }
        out->scale[side] = tm_gather_halves(rows, block + offsetof(tm_q6_k, scale));
    }
}

// 16-bit adds wrap, so only the final sum must fit, and it starts at what centres the codes.
TM_INLINE void tile_rows(const panel *w, const tm_paired_activations *x, int64_t count,
                         float *totals, tm_upcoming *upcoming, size_t rows) {
    (void)count;
    __m256i dots[TM_TILE_ROWS][2];
    TM_KEEP_LOOP for (size_t pair = 0; pair < 8; pair++) {
        __m256i sums[TM_TILE_ROWS][2];
        TM_UNROLL for (size_t row = 0; row < rows; row++) {
            sums[row][0] = sums[row][1] = tm_broadcast_bytes(x[row].sums[pair]);
        }
        tm_tile_products(w->codes[pair], x->codes[pair], sizeof *x, 8, true, sums, upcoming, rows);
        tm_paired_widen(sums, w->factors[pair], pair == 0, dots, rows);
    }
    TM_UNROLL for (size_t row = 0; row < rows; row++) {
        TM_UNROLL for (size_t side = 0; side < 2; side++) {
            tm_tile_add(totals, row, side,
                        _mm256_mul_ps(_mm256_cvtepi32_ps(dots[row][side]), w->scale[side]),
                        _mm256_set1_ps(x[row].scale));
        }
    }
}

TM_TILE_KERNEL(tm_avx2_tile_q6_k, TUNEMUL_Q6_K, tm_paired_6_bit_format, TM_TILE_ROWS, panel);
