// What the x86 vector layer does in its own way with eight lanes.
#pragma once

#define X86(operation) _mm256_##operation
#define X86_WHOLE(operation) _mm256_##operation##_si256

typedef __m256i tm_ints;
typedef __m256 tm_floats;
enum { TM_EIGHTS = 1, TM_LANES = 8, TM_REGISTERS = 16 };

#define tm_as_floats _mm256_castsi256_ps
#define tm_as_ints _mm256_castps_si256
#define tm_greater8 _mm256_cmpgt_epi8
#define tm_set_eight _mm256_setr_epi32

TM_INLINE tm_ints tm_load_eight(const void *from) { return _mm256_loadu_si256(from); }

TM_INLINE tm_ints tm_load_halves(const uint8_t *const from[2]) {
    return _mm256_inserti128_si256(_mm256_castsi128_si256(_mm_loadu_si128((const void *)from[0])),
                                   _mm_loadu_si128((const void *)from[1]), 1);
}

TM_INLINE tm_ints tm_from_halves(const __m128i halves[2]) {
    return _mm256_inserti128_si256(_mm256_castsi128_si256(halves[0]), halves[1], 1);
}

TM_INLINE tm_ints tm_unit_eights(const uint8_t *const units[1], size_t at) {
    return tm_load_eight(units[0] + at);
}

TM_INLINE tm_ints tm_unit_sixteens(const uint8_t *const units[1], size_t at) {
    return _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)(units[0] + at)));
}

TM_INLINE tm_floats tm_unit_f16_pairs(const uint8_t *const units[1], size_t at) {
    return _mm256_cvtph_ps(_mm_set1_epi32((int)tm_load_u32(units[0] + at)));
}

TM_INLINE tm_ints tm_gather_fours(const uint8_t *const rows[8], size_t at) {
    __m256i v[8];
    TM_UNROLL for (int r = 0; r < 8; r++) v[r] = _mm256_set1_epi32((int)tm_load_u32(rows[r] + at));
    TM_UNROLL for (int r = 0; r < 8; r += 2) v[r] = _mm256_blend_epi32(v[r], v[r + 1], 0xaa);
    return _mm256_blend_epi32(_mm256_blend_epi32(v[0], v[2], 0xcc),
                              _mm256_blend_epi32(v[4], v[6], 0xcc), 0xf0);
}

TM_INLINE tm_floats tm_convert_f16(const __m128i words[1]) { return _mm256_cvtph_ps(words[0]); }

TM_INLINE tm_floats tm_load_f16(const void *from) { return _mm256_cvtph_ps(_mm_loadu_si128(from)); }

// A shuffle, which leaves the multipliers' ports free.
TM_INLINE tm_floats tm_load_bf16(const void *from) {
    return tm_as_floats(_mm256_shuffle_epi8(
        _mm256_broadcastsi128_si256(_mm_loadu_si128(from)),
        _mm256_setr_epi8(-1, -1, 0, 1, -1, -1, 2, 3, -1, -1, 4, 5, -1, -1, 6, 7, //
                         -1, -1, 8, 9, -1, -1, 10, 11, -1, -1, 12, 13, -1, -1, 14, 15)));
}

TM_INLINE void tm_split_f16(tm_ints lanes, tm_floats *firsts, tm_floats *seconds) {
    const __m256i order = _mm256_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15, //
                                           0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15);
    const __m256i sorted = _mm256_permute4x64_epi64(_mm256_shuffle_epi8(lanes, order), 0xd8);
    *firsts = _mm256_cvtph_ps(_mm256_castsi256_si128(sorted));
    *seconds = _mm256_cvtph_ps(_mm256_extracti128_si256(sorted, 1));
}

TM_INLINE void tm_cross_halves(tm_ints a, tm_ints b, tm_ints out[2]) {
    out[0] = _mm256_blend_epi32(a, b, 0xf0);
    out[1] = _mm256_permute2x128_si256(a, b, 0x21);
}

TM_INLINE tm_ints tm_add8_where(tm_ints v, tm_ints tested, tm_ints bits, tm_ints added) {
    return _mm256_add_epi8(v, _mm256_sign_epi8(added, _mm256_and_si256(tested, bits)));
}

TM_INLINE tm_floats tm_zero_below(tm_floats v, tm_floats tested, float limit) {
    return _mm256_and_ps(v, _mm256_cmp_ps(tested, _mm256_set1_ps(limit), _CMP_NLT_UQ));
}

TM_INLINE tm_ints tm_load_signed_bytes(const int8_t *eight) {
    return _mm256_cvtepi8_epi32(_mm_loadl_epi64((const void *)eight));
}

TM_INLINE int32_t tm_largest_lane(tm_ints lanes) {
    __m128i half = _mm_max_epi32(_mm256_castsi256_si128(lanes), _mm256_extracti128_si256(lanes, 1));
    half = _mm_max_epi32(half, _mm_shuffle_epi32(half, 0x4e));
    return _mm_cvtsi128_si32(_mm_max_epi32(half, _mm_shuffle_epi32(half, 0xb1)));
}

TM_INLINE tm_ints tm_quantize(const float *x, float factor) {
    __m256i v[4];
    TM_UNROLL for (size_t i = 0; i < 4; i++) {
        v[i] =
            _mm256_cvtps_epi32(_mm256_mul_ps(_mm256_loadu_ps(x + 8 * i), _mm256_set1_ps(factor)));
    }
    const __m256i bytes =
        _mm256_packs_epi16(_mm256_packs_epi32(v[0], v[1]), _mm256_packs_epi32(v[2], v[3]));
    return _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

#define tm_abs8 _mm256_abs_epi8
