// What the x86 vector layer does in its own way with sixteen lanes. Parts of a vector are loaded by
// masked broadcasts, which issue as one operation where an insert takes two.
#pragma once

#define X86(operation) _mm512_##operation
#define X86_WHOLE(operation) _mm512_##operation##_si512

typedef __m512i tm_ints;
typedef __m512 tm_floats;
enum { TM_EIGHTS = 2, TM_LANES = 16, TM_REGISTERS = 32 };

#define tm_as_floats _mm512_castsi512_ps
#define tm_as_ints _mm512_castps_si512

TM_INLINE tm_ints tm_set_eight(int a, int b, int c, int d, int e, int f, int g, int h) {
    return _mm512_setr_epi32(a, b, c, d, e, f, g, h, a, b, c, d, e, f, g, h);
}

TM_INLINE tm_ints tm_load_eight(const void *from) {
    return _mm512_broadcast_i64x4(_mm256_loadu_si256(from));
}

TM_INLINE __m128i tm_load_sixteen(const uint8_t *from) {
    return _mm_loadu_si128((const void *)from);
}

TM_INLINE tm_ints tm_load_halves(const uint8_t *const from[4]) {
    __m512i v = _mm512_broadcast_i32x4(tm_load_sixteen(from[0]));
    v = _mm512_mask_broadcast_i32x4(v, 0xfff0, tm_load_sixteen(from[1]));
    v = _mm512_mask_broadcast_i32x4(v, 0xff00, tm_load_sixteen(from[2]));
    return _mm512_mask_broadcast_i32x4(v, 0xf000, tm_load_sixteen(from[3]));
}

TM_INLINE tm_ints tm_from_halves(const __m128i halves[4]) {
    const __m256i low = _mm256_inserti128_si256(_mm256_castsi128_si256(halves[0]), halves[1], 1);
    const __m256i high = _mm256_inserti128_si256(_mm256_castsi128_si256(halves[2]), halves[3], 1);
    return _mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
}

TM_INLINE tm_ints tm_greater8(tm_ints a, tm_ints b) {
    return _mm512_movm_epi8(_mm512_cmpgt_epi8_mask(a, b));
}

TM_INLINE tm_ints tm_unit_eights(const uint8_t *const units[2], size_t at) {
    return _mm512_mask_broadcast_i64x4(tm_load_eight(units[0] + at), 0xf0,
                                       _mm256_loadu_si256((const void *)(units[1] + at)));
}

TM_INLINE tm_ints tm_unit_sixteens(const uint8_t *const units[2], size_t at) {
    return _mm512_mask_broadcast_i32x4(_mm512_broadcast_i32x4(tm_load_sixteen(units[0] + at)),
                                       0xff00, tm_load_sixteen(units[1] + at));
}

TM_INLINE tm_floats tm_unit_f16_pairs(const uint8_t *const units[2], size_t at) {
    return _mm512_cvtph_ps(_mm256_blend_epi32(_mm256_set1_epi32((int)tm_load_u32(units[0] + at)),
                                              _mm256_set1_epi32((int)tm_load_u32(units[1] + at)),
                                              0xf0));
}

TM_INLINE tm_ints tm_gather_fours(const uint8_t *const rows[16], size_t at) {
    __m512i halves[4];
    TM_UNROLL for (int h = 0; h < 4; h++) {
        halves[h] = _mm512_set1_epi32((int)tm_load_u32(rows[4 * h] + at));
        TM_UNROLL for (int r = 1; r < 4; r++) {
            halves[h] = _mm512_mask_broadcastd_epi32(
                halves[h], (__mmask16)(0x1111 << r),
                _mm_cvtsi32_si128((int)tm_load_u32(rows[4 * h + r] + at)));
        }
    }
    return _mm512_mask_mov_epi32(_mm512_mask_mov_epi32(halves[0], 0xfff0, halves[1]), 0xff00,
                                 _mm512_mask_mov_epi32(halves[2], 0xf000, halves[3]));
}

TM_INLINE tm_floats tm_convert_f16(const __m128i words[2]) {
    return _mm512_cvtph_ps(_mm256_inserti128_si256(_mm256_castsi128_si256(words[0]), words[1], 1));
}

TM_INLINE tm_floats tm_load_f16(const void *from) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(from));
}

TM_INLINE tm_floats tm_load_bf16(const void *from) {
    return tm_as_floats(_mm512_slli_epi32(_mm512_cvtepu16_epi32(_mm256_loadu_si256(from)), 16));
}

TM_INLINE void tm_split_f16(tm_ints lanes, tm_floats *firsts, tm_floats *seconds) {
    *firsts = _mm512_cvtph_ps(_mm512_cvtepi32_epi16(lanes));
    *seconds = _mm512_cvtph_ps(_mm512_cvtepi32_epi16(_mm512_srli_epi32(lanes, 16)));
}

TM_INLINE void tm_cross_halves(tm_ints a, tm_ints b, tm_ints out[2]) {
    out[0] = _mm512_mask_mov_epi32(a, 0xf0f0, b);
    out[1] = _mm512_permutex2var_epi64(a, _mm512_setr_epi64(2, 3, 8, 9, 6, 7, 12, 13), b);
}

TM_INLINE tm_ints tm_add8_where(tm_ints v, tm_ints tested, tm_ints bits, tm_ints added) {
    return _mm512_mask_add_epi8(v, _mm512_test_epi8_mask(tested, bits), v, added);
}

TM_INLINE tm_floats tm_zero_below(tm_floats v, tm_floats tested, float limit) {
    return _mm512_maskz_mov_ps(_mm512_cmp_ps_mask(tested, _mm512_set1_ps(limit), _CMP_NLT_UQ), v);
}

#if defined(__AVX512BF16__) && !defined(TM_EMULATED)
TM_INLINE tm_ints tm_round_to_bf16(const float *x) {
    return (tm_ints)_mm512_cvtne2ps_pbh(_mm512_loadu_ps(x + 16), _mm512_loadu_ps(x));
}

TM_INLINE tm_floats tm_accumulate_pairs(tm_floats sum, tm_floats a, tm_floats b) {
    __asm__ volatile("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}
#endif
