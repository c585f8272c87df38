#include "backends/cpu/x86/avx2_paired.h"
#include "types/q4_k.h"

// Groups 2p and 2p + 1 are runs A and B of pair p.
typedef struct panel {
    __m256i codes[4][16][2];
    __m256i factors[4][2], minimums[4][2];
    __m256 scale[2], minimum_scale[2];
} panel;

// Bytes 2i and 2i + 1 of each lane, as its two 16-bit halves.
TM_INLINE __m256i spread_bytes(__m256i lanes, char i) {
    const __m256i firsts = _mm256_setr_epi8(0, -128, 1, -128, 4, -128, 5, -128, 8, -128, 9, -128, //
                                            12, -128, 13, -128, 0, -128, 1, -128, 4, -128, 5, -128,
                                            8, -128, 9, -128, 12, -128, 13, -128);
    return _mm256_shuffle_epi8(lanes, _mm256_add_epi8(firsts, _mm256_set1_epi8((char)(2 * i))));
}

TM_INLINE void unpack_six_bits(__m256i first_four, __m256i other_lows, __m256i pairs[4][2],
                               size_t side) {
    const __m256i front = _mm256_and_si256(first_four, _mm256_set1_epi8(63));
    const __m256i tops = _mm256_and_si256(_mm256_srli_epi16(first_four, 2), _mm256_set1_epi8(0x30));
    const __m256i back = _mm256_or_si256(other_lows, tops);
    pairs[0][side] = spread_bytes(front, 0);
    pairs[1][side] = spread_bytes(front, 1);
    pairs[2][side] = spread_bytes(back, 0);
    pairs[3][side] = spread_bytes(back, 1);
}

TM_INLINE void unpack_scales(const uint8_t *const rows[8], size_t block, panel *out, size_t side) {
    __m256i header[4]; // the two scales, the factors, the minimums and the rest
    tm_load_transposed(rows, block, header);
    unpack_six_bits(header[1], tm_low_nibbles(header[3]), out->factors, side);
    unpack_six_bits(header[2], tm_high_nibbles(header[3]), out->minimums, side);
    const __m256i sorted = _mm256_permute4x64_epi64(
        _mm256_packus_epi32(_mm256_and_si256(header[0], _mm256_set1_epi32(0xffff)),
                            _mm256_srli_epi32(header[0], 16)),
        _MM_SHUFFLE(3, 1, 2, 0));
    out->scale[side] = _mm256_cvtph_ps(_mm256_castsi256_si128(sorted));
    out->minimum_scale[side] = _mm256_cvtph_ps(_mm256_extracti128_si256(sorted, 1));
}

static void unpack(const tm_panel_rows *w, int64_t first, int64_t count, void *unpacked) {
    (void)count;
    panel *out = unpacked;
    const size_t block = (size_t)(first / TM_UNIT) * sizeof(tm_q4_k);
    for (size_t side = 0; side < 2; side++) {
        const uint8_t *rows[8];
        memcpy(rows, w->rows + 8 * side, sizeof rows);
        unpack_scales(rows, block, out, side);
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
        tm_paired_widen(sums, w->factors[pair], pair == 0, dots, rows);
    }
    TM_UNROLL for (size_t row = 0; row < rows; row++) {
        __m256i minimums[2] = {0};
        TM_UNROLL for (size_t pair = 0; pair < 4; pair++) {
            const __m256i sums = tm_broadcast_bytes(x[row].sums[2 * pair]);
            TM_UNROLL for (size_t side = 0; side < 2; side++) {
                minimums[side] = _mm256_add_epi32(minimums[side],
                                                  _mm256_madd_epi16(sums, w->minimums[pair][side]));
            }
        }
        TM_UNROLL for (size_t side = 0; side < 2; side++) {
            const __m256 value = _mm256_fnmadd_ps(
                _mm256_cvtepi32_ps(minimums[side]), w->minimum_scale[side],
                _mm256_mul_ps(_mm256_cvtepi32_ps(dots[row][side]), w->scale[side]));
            tm_tile_add(totals, row, side, value, _mm256_set1_ps(x[row].scale));
        }
    }
}

TM_TILE_KERNEL(tm_avx2_tile_q4_k, TUNEMUL_Q4_K, tm_paired_4_bit_format, TM_TILE_ROWS, panel);
