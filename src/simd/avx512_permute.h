// Blocks that follow each other can be permuted out of whole vectors, in fewer instructions than it
// takes to load each. `first` has one unit's first block at 0, and the other's at 8.
#pragma once

// Half s gets lane s of four blocks, from a window on the even ones and one on the odd. Neither
// passes `end`.
TM_INLINE tm_ints tm_permute_four_blocks(const uint8_t *unit, int first, int apart, int end) {
    int starts[2], order[16];
    TM_UNROLL for (int odd = 0; odd < 2; odd++) {
        const int start = first + odd * apart, over = start + 64 - end;
        starts[odd] = over > 0 ? start - (over + 3) / 4 * 4 : start;
    }
    TM_UNROLL for (int i = 0; i < 16; i++) {
        order[i] = i % 2 * 16 + (first + i % 4 * apart - starts[i % 2]) / 4 + i / 4;
    }
    return _mm512_permutex2var_epi32(_mm512_loadu_si512(unit + starts[0]),
                                     _mm512_setr_epi32(order[0], order[1], order[2], order[3],
                                                       order[4], order[5], order[6], order[7],
                                                       order[8], order[9], order[10], order[11],
                                                       order[12], order[13], order[14], order[15]),
                                     _mm512_loadu_si512(unit + starts[1]));
}

// As tm_load_transposed, for blocks that are an even number of bytes `apart`, and 24 at most.
TM_INLINE void tm_permute_blocks(const uint8_t *const first[16], int at, int apart, tm_ints v[4]) {
    const int end = at + 7 * apart + 16 > 8 * apart ? at + 7 * apart + 16 : 8 * apart;
    __m512i pairs[2][2];
    TM_UNROLL for (int e = 0; e < 2; e++) {
        const __m512i front = tm_permute_four_blocks(first[8 * e], at, apart, end);
        const __m512i back = tm_permute_four_blocks(first[8 * e], at + 4 * apart, apart, end);
        pairs[e][0] = _mm512_shuffle_i32x4(front, back, 0x44);
        pairs[e][1] = _mm512_shuffle_i32x4(front, back, 0xee);
    }
    TM_UNROLL for (int p = 0; p < 2; p++) {
        v[2 * p] = _mm512_shuffle_i32x4(pairs[0][p], pairs[1][p], 0x88);
        v[2 * p + 1] = _mm512_shuffle_i32x4(pairs[0][p], pairs[1][p], 0xdd);
    }
}

// Each block's first two bytes, or its first if they are an odd number `apart`, which is 17 or 18.
TM_INLINE tm_ints tm_permute_headers(const uint8_t *const first[16], int apart) {
    const int a = apart;
    const __m512i starts = tm_set_eight(0, a, 2 * a, 3 * a, 4 * a, 5 * a, 6 * a, 7 * a);
    __m512i fours[2];
    TM_UNROLL for (int e = 0; e < 2; e++) {
        fours[e] = _mm512_permutex2var_epi32(_mm512_loadu_si512(first[8 * e]),
                                             _mm512_srli_epi32(starts, 2),
                                             _mm512_loadu_si512(first[8 * e] + 64));
    }
    return _mm512_srlv_epi32(_mm512_mask_mov_epi32(fours[0], 0xff00, fours[1]),
                             _mm512_slli_epi32(_mm512_and_si512(starts, _mm512_set1_epi32(3)), 3));
}
