// Bringing the same bytes of a block into each lane, by the cheapest way that their places allow.
#pragma once

#include "kernels/matmul.h"
#include "simd/vector.h"

typedef struct tm_blocks {
    const uint8_t *const *at; // one for each lane
    int apart;                // in bytes, if each eight follow each other; else 0
} tm_blocks;

#if TM_VECTOR_BITS == 512 && !defined(TM_EIGHT_LANES)
#include "simd/avx512_permute.h"
#else
#define tm_permute_blocks(first, at, apart, v) (void)0
#define tm_permute_headers(first, apart) tm_set32(0)
#endif

TM_INLINE bool tm_permutes_lanes(tm_blocks blocks) {
    return TM_EIGHTS > 1 && blocks.apart > 0 && blocks.apart <= 24 && blocks.apart % 2 == 0;
}

TM_INLINE bool tm_permutes_headers(tm_blocks blocks) {
    return TM_EIGHTS > 1 && (blocks.apart == 17 || blocks.apart == 18);
}

// As tm_load_transposed.
TM_INLINE void tm_block_lanes(tm_blocks blocks, size_t at, tm_ints v[4]) {
    if (tm_permutes_lanes(blocks)) tm_permute_blocks(blocks.at, (int)at, blocks.apart, v);
    else tm_load_transposed(blocks.at, at, v);
}

// Each block's first four bytes, or at least those before its nibbles.
TM_INLINE tm_ints tm_block_fours(tm_blocks blocks, size_t at) {
    if (tm_permutes_headers(blocks)) return tm_permute_headers(blocks.at, blocks.apart);
    if (!tm_permutes_lanes(blocks)) return tm_gather_fours(blocks.at, at);
    tm_ints v[4];
    tm_block_lanes(blocks, at, v);
    return v[0];
}

TM_INLINE tm_floats tm_block_f16(tm_blocks blocks, size_t at) {
    if (blocks.apart > 0 && !tm_permutes_headers(blocks)) return tm_leading_f16(blocks.at);
    tm_floats scale, unused;
    tm_split_f16(tm_block_fours(blocks, at), &scale, &unused);
    return scale;
}
