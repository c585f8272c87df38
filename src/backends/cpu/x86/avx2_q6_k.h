#pragma once

#include "backends/cpu/x86/avx2.h"
#include "types/q6_k.h"

// The six-bit codes of a half's four runs, from the bytes at the same place in its three arrays.
TM_INLINE void tm_q6_k_codes(__m256i first_nibbles, __m256i second_nibbles, __m256i pairs,
                             __m256i runs[4]) {
    const __m256i tops[4] = {_mm256_slli_epi16(pairs, 4), _mm256_slli_epi16(pairs, 2), pairs,
                             _mm256_srli_epi16(pairs, 2)};
    const __m256i lows[4] = {tm_low_nibbles(first_nibbles), tm_low_nibbles(second_nibbles),
                             tm_high_nibbles(first_nibbles), tm_high_nibbles(second_nibbles)};
    TM_UNROLL for (int run = 0; run < 4; run++) {
        runs[run] = _mm256_or_si256(lows[run], _mm256_and_si256(tops[run], _mm256_set1_epi8(0x30)));
    }
}
