// What the tile kernels of K types share. The two 16-bit halves of a lane belong to different
// groups of weights, so each gathers a whole group before one widening multiply applies both
// groups' factors. That halves the widenings, but the sums no longer fit for every activation:
// where they would not, the unit is rounded on a coarser scale. That takes values whose mean
// magnitude is over half the largest, and errs less than ordinary rounding of Gaussian ones.
#pragma once

#include "backends/cpu/x86/avx2_tile.h"

typedef struct tm_paired_activations {
    // Each 64 values are two runs A and B of 32, stored as A0 A1 B0 B1 A2 A3 B2 B3 and so on.
    _Alignas(64) int8_t codes[8][32];
    // One for each codes[i], from its A and B bytes. For four-bit weights, the sums of the codes of
    // the whole runs; for six-bit ones, -32 times the sums over codes[i] alone.
    int16_t sums[8][2];
    float scale;
} tm_paired_activations;

// The positive codes of a run add up to at most 2184, as do the negative: 15 * 2184 = 32760.
extern const tm_format tm_paired_4_bit_format;
// The magnitudes of each 16 codes add up to at most 1023: 32 * 1023 = 32736.
extern const tm_format tm_paired_6_bit_format;

// Takes 16 bytes at `offset` from eight rows. Each half of v[i] gets bytes 4i and 4i + 1 of its
// four rows, then their bytes 4i + 2 and 4i + 3.
TM_INLINE void tm_load_byte_pairs(const uint8_t *const rows[8], size_t offset, __m256i v[4]) {
    TM_UNROLL for (int r = 0; r < 4; r++) {
        v[r] = tm_load_halves(rows[r] + offset, rows[r + 4] + offset);
    }
    const __m256i a = _mm256_unpacklo_epi16(v[0], v[1]), b = _mm256_unpackhi_epi16(v[0], v[1]);
    const __m256i c = _mm256_unpacklo_epi16(v[2], v[3]), d = _mm256_unpackhi_epi16(v[2], v[3]);
    v[0] = _mm256_unpacklo_epi32(a, c);
    v[1] = _mm256_unpackhi_epi32(a, c);
    v[2] = _mm256_unpacklo_epi32(b, d);
    v[3] = _mm256_unpackhi_epi32(b, d);
}

// Two steps of the panel, from vectors of runs A and B in the order of tm_load_byte_pairs.
TM_INLINE void tm_store_paired(__m256i a, __m256i b, __m256i (*steps)[2], size_t side) {
    steps[0][side] = _mm256_unpacklo_epi16(a, b);
    steps[1][side] = _mm256_unpackhi_epi16(a, b);
}

// Widens `sums` by their factors into `dots`, which lives in memory: registers are full.
TM_INLINE void tm_paired_widen(__m256i sums[][2], const __m256i factors[2], bool first,
                               __m256i dots[][2], size_t rows) {
    TM_UNROLL for (int side = 0; side < 2; side++) {
        TM_UNROLL for (size_t row = 0; row < rows; row++) {
            sums[row][side] = _mm256_madd_epi16(sums[row][side], factors[side]);
            TM_PIN(sums[row][side]);
        }
    }
    if (!first) {
        TM_UNROLL for (size_t i = 0; i < 2 * rows; i++) {
            sums[i / 2][i % 2] = _mm256_add_epi32(sums[i / 2][i % 2], dots[i / 2][i % 2]);
        }
    }
    TM_UNROLL for (size_t i = 0; i < 2 * rows; i++) dots[i / 2][i % 2] = sums[i / 2][i % 2];
    __asm__("" : : "r"(dots) : "memory");
}
