// Reading eight blocks of 32 weights, one into each lane. They are a unit of one row for a dot
// kernel, and the same block of eight rows for a tile kernel, so each type needs one reader.
#pragma once

#include "backends/cpu/x86/avx2_dot.h"
#include "backends/cpu/x86/avx2_quad.h"
#include "types/iq4_nl.h"
#include "types/iq4_xs.h"
#include "types/mxfp4.h"
#include "types/q4_1.h"
#include "types/q5_0.h"
#include "types/q5_1.h"
#include "types/q8_0.h"

// Each block starts `at` bytes after its address. Sets `codes`, `scale` and perhaps `minimum`.
typedef void tm_block_reader(const uint8_t *const blocks[8], size_t at, tm_lane_weights *w);

TM_INLINE void tm_read_nibbles(const uint8_t *const blocks[8], size_t at, __m256i codes[8]) {
    __m256i nibbles[4];
    tm_load_transposed(blocks, at, nibbles);
    TM_UNROLL for (int s = 0; s < 4; s++) {
        codes[s] = tm_low_nibbles(nibbles[s]);
        codes[s + 4] = tm_high_nibbles(nibbles[s]);
    }
}

TM_INLINE void tm_look_up_codes(__m128i table, __m256i codes[8]) {
    TM_UNROLL for (int s = 0; s < 8; s++) {
        codes[s] = _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(table), codes[s]);
    }
}

// A weight is code * scale + minimum, with codes below 16.
TM_INLINE void tm_read_q4_1(const uint8_t *const blocks[8], size_t at, tm_lane_weights *w) {
    tm_read_nibbles(blocks, at + offsetof(tm_q4_1, nibbles), w->codes);
    tm_split_halves(tm_gather_fours(blocks, at), &w->scale, &w->minimum);
}

// ---- Five bits: a weight is (code - 16) * scale, and for q5_1 the minimum more. ----

// Each byte is tested for its own bit of a copy of the byte that holds it.
TM_INLINE void tm_read_fifth_bits(const uint8_t *const blocks[8], size_t at, __m256i codes[8]) {
    const __m256i bits = tm_gather_fours(blocks, at);
    const __m256i first_bytes = _mm256_setr_epi32(0, 0x04040404, 0x08080808, 0x0c0c0c0c, //
                                                  0, 0x04040404, 0x08080808, 0x0c0c0c0c);
    const __m256i own_bit = _mm256_set1_epi32(0x08040201), fifth = _mm256_set1_epi8(16);
    TM_UNROLL for (int s = 0; s < 8; s++) {
        const __m256i copies =
            _mm256_shuffle_epi8(s % 2 ? _mm256_srli_epi16(bits, 4) : bits,
                                _mm256_add_epi8(first_bytes, _mm256_set1_epi8((char)(s / 2))));
        codes[s] =
            _mm256_or_si256(codes[s], _mm256_sign_epi8(fifth, _mm256_and_si256(copies, own_bit)));
    }
}

TM_INLINE void tm_read_q5_0(const uint8_t *const blocks[8], size_t at, tm_lane_weights *w) {
    tm_read_nibbles(blocks, at + offsetof(tm_q5_0, nibbles), w->codes);
    tm_read_fifth_bits(blocks, at + offsetof(tm_q5_0, fifth_bits), w->codes);
    w->scale = tm_gather_halves(blocks, at);
}

TM_INLINE void tm_read_q5_1(const uint8_t *const blocks[8], size_t at, tm_lane_weights *w) {
    tm_read_nibbles(blocks, at + offsetof(tm_q5_1, nibbles), w->codes);
    tm_read_fifth_bits(blocks, at + offsetof(tm_q5_1, fifth_bits), w->codes);
    tm_split_halves(tm_gather_fours(blocks, at), &w->scale, &w->minimum);
    w->minimum = _mm256_fmadd_ps(w->scale, _mm256_set1_ps(16), w->minimum);
}

// Levels are doubled and the scale halved, which makes the two smallest scales subnormal.
TM_INLINE void tm_read_mxfp4(const uint8_t *const blocks[8], size_t at, tm_lane_weights *w) {
    tm_read_nibbles(blocks, at + offsetof(tm_mxfp4, nibbles), w->codes);
    tm_look_up_codes(_mm_setr_epi8(16, 17, 18, 19, 20, 22, 24, 28, 16, 15, 14, 13, 12, 10, 8, 4),
                     w->codes);
    const __m256i exponents = _mm256_and_si256(tm_gather_fours(blocks, at), _mm256_set1_epi32(255));
    const __m256i normal = _mm256_slli_epi32(_mm256_sub_epi32(exponents, _mm256_set1_epi32(1)), 23);
    const __m256i subnormal =
        _mm256_slli_epi32(_mm256_add_epi32(exponents, _mm256_set1_epi32(1)), 21);
    w->scale = _mm256_castsi256_ps(_mm256_max_epi32(normal, subnormal));
}

// ---- Eight bits: a weight is its signed code times the scale, and codes are biased for quads.
// ----

TM_INLINE void tm_bias_codes(__m256i codes[8]) {
    TM_UNROLL for (int s = 0; s < 8; s++) {
        codes[s] = _mm256_xor_si256(codes[s], _mm256_set1_epi16(TM_QUAD_WEIGHT_XOR));
    }
}

TM_INLINE void tm_read_q8_0(const uint8_t *const blocks[8], size_t at, tm_lane_weights *w) {
    tm_load_transposed(blocks, at + offsetof(tm_q8_0, codes), w->codes);
    tm_load_transposed(blocks, at + offsetof(tm_q8_0, codes) + 16, w->codes + 4);
    tm_bias_codes(w->codes);
    w->scale = tm_gather_halves(blocks, at);
}

TM_INLINE void tm_read_iq4_codes(const uint8_t *const blocks[8], size_t at, __m256i codes[8]) {
    tm_read_nibbles(blocks, at, codes);
    tm_look_up_codes(
        _mm_setr_epi8(-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113),
        codes);
    tm_bias_codes(codes);
}

TM_INLINE void tm_read_iq4_nl(const uint8_t *const blocks[8], size_t at, tm_lane_weights *w) {
    tm_read_iq4_codes(blocks, at + offsetof(tm_iq4_nl, nibbles), w->codes);
    w->scale = tm_gather_halves(blocks, at);
}

// Each lane's factor for its one of `groups`, from an iq4_xs block's first and second four bytes.
TM_INLINE __m256 tm_iq4_xs_factors(__m256i first, __m256i second, __m256i groups) {
    const __m256i lows = _mm256_srlv_epi32(second, _mm256_slli_epi32(groups, 2));
    const __m256i highs = _mm256_srlv_epi32(
        first, _mm256_add_epi32(_mm256_slli_epi32(groups, 1), _mm256_set1_epi32(12)));
    return _mm256_cvtepi32_ps(
        _mm256_sub_epi32(_mm256_or_si256(_mm256_and_si256(lows, _mm256_set1_epi32(15)),
                                         _mm256_and_si256(highs, _mm256_set1_epi32(0x30))),
                         _mm256_set1_epi32(32)));
}

// Defines unpack_TYPE, a dot kernel's tm_lane_unpack, from tm_read_TYPE.
#define TM_UNPACK_BLOCKS(type)                                                                     \
    TM_INLINE void unpack_##type(const uint8_t *unit, int64_t blocks, tm_lane_weights *w) {        \
        const uint8_t *addresses[8];                                                               \
        tm_find_blocks(unit, blocks, sizeof(tm_##type), addresses);                                \
        tm_read_##type(addresses, 0, w);                                                           \
    }
