// The scales of q4_K and q5_K, for tile kernels.
#pragma once

#include "backends/cpu/x86/avx2_paired.h"

// Item p has groups 2p and 2p + 1 in the halves of each lane.
typedef struct tm_k_panel_scales {
    __m256i factors[4][2], minimums[4][2];
    __m256 scale[2], minimum_scale[2];
} tm_k_panel_scales;

// Bytes 2i and 2i + 1 of each lane, as its two 16-bit halves.
TM_INLINE __m256i tm_spread_bytes(__m256i lanes, char i) {
    const __m256i firsts = _mm256_setr_epi8(0, -128, 1, -128, 4, -128, 5, -128, 8, -128, 9, -128, //
                                            12, -128, 13, -128, 0, -128, 1, -128, 4, -128, 5, -128,
                                            8, -128, 9, -128, 12, -128, 13, -128);
    return _mm256_shuffle_epi8(lanes, _mm256_add_epi8(firsts, _mm256_set1_epi8((char)(2 * i))));
}

TM_INLINE void tm_unpack_six_bits(__m256i first_four, __m256i other_lows, __m256i pairs[4][2],
                                  size_t side) {
    const __m256i front = _mm256_and_si256(first_four, _mm256_set1_epi8(63));
    const __m256i tops = _mm256_and_si256(_mm256_srli_epi16(first_four, 2), _mm256_set1_epi8(0x30));
    const __m256i back = _mm256_or_si256(other_lows, tops);
    pairs[0][side] = tm_spread_bytes(front, 0);
    pairs[1][side] = tm_spread_bytes(front, 1);
    pairs[2][side] = tm_spread_bytes(back, 0);
    pairs[3][side] = tm_spread_bytes(back, 1);
}

TM_INLINE void tm_unpack_k_scales(const uint8_t *const rows[8], size_t block,
                                  tm_k_panel_scales *out, size_t side) {
    __m256i header[4]; // the two scales, the factors, the minimums and the rest
    tm_load_transposed(rows, block, header);
    tm_unpack_six_bits(header[1], tm_low_nibbles(header[3]), out->factors, side);
    tm_unpack_six_bits(header[2], tm_high_nibbles(header[3]), out->minimums, side);
    tm_split_halves(header[0], &out->scale[side], &out->minimum_scale[side]);
}
