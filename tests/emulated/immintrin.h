// Takes the place of the compiler's header, so that the x86 kernels run on any x86-64 CPU.
#ifndef TM_EMULATED_IMMINTRIN_H
#define TM_EMULATED_IMMINTRIN_H

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#include <simde/x86/f16c.h>
#include <simde/x86/fma.h>

// What SIMDe 0.7.4 lacks, under the names that Intel chose.
// NOLINTBEGIN(bugprone-reserved-identifier)
#define __mmask16 simde__mmask16
#ifndef _MM_FROUND_NO_EXC
#define _MM_FROUND_NO_EXC SIMDE_MM_FROUND_NO_EXC
#endif

typedef int32_t sixteen_ints __attribute__((vector_size(64)));
typedef float sixteen_floats __attribute__((vector_size(64)));
typedef uint16_t sixteen_words __attribute__((vector_size(32)));

#ifndef _mm512_cvtepi32_epi16
#define _mm512_cvtepi32_epi16(a)                                                                   \
    ((__m256i) __builtin_convertvector((sixteen_ints)(a), sixteen_words))
#endif
#ifndef _mm512_cvtepi32_ps
#define _mm512_cvtepi32_ps(a) ((__m512) __builtin_convertvector((sixteen_ints)(a), sixteen_floats))
#endif
#ifndef _mm512_cvtepu16_epi32
#define _mm512_cvtepu16_epi32(a)                                                                   \
    ((__m512i) __builtin_convertvector((sixteen_words)(a), sixteen_ints))
#endif
#ifndef _mm512_srai_epi32
#define _mm512_srai_epi32(a, bits) ((__m512i)((sixteen_ints)(a) >> (bits)))
#endif
#ifndef _mm512_cvtph_ps
static inline __m512 _mm512_cvtph_ps(__m256i halves) {
    const union {
        __m256 parts[2];
        __m512 whole;
    } floats = {{_mm256_cvtph_ps(_mm256_castsi256_si128(halves)),
                 _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1))}};
    return floats.whole;
}
#endif

// What it gets wrong: this alias takes four arguments, and its sign of 0 is positive.
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#undef _mm256_sign_epi8
static inline __m256i _mm256_sign_epi8(__m256i a, __m256i signs) {
    return _mm256_andnot_si256(_mm256_cmpeq_epi8(signs, _mm256_setzero_si256()),
                               simde_mm256_sign_epi8(a, signs));
}
// NOLINTEND(bugprone-reserved-identifier)

// It has no AVX-512 BF16, so the layer's two operations are here. Both take subnormals for zeros.
static inline float flushed(uint32_t bits) {
    const union {
        uint32_t bits;
        float value;
    } number = {bits & 0x7f800000 ? bits : 0};
    return number.value;
}

static inline __m512i tm_round_to_bf16(const float *x) {
    uint16_t words[32];
    for (int i = 0; i < 32; i++) {
        uint32_t bits;
        __builtin_memcpy(&bits, x + i, sizeof bits);
        const uint32_t nearest = flushed(bits) == 0 ? 0 : bits + 0x7fff + (bits >> 16 & 1);
        words[i] = (uint16_t)(__builtin_isnan(x[i]) ? 0x7fc0 : nearest >> 16);
    }
    return _mm512_loadu_si512(words);
}

static inline __m512 tm_accumulate_pairs(__m512 sum, __m512 a, __m512 b) {
    sixteen_floats sums = (sixteen_floats)sum;
    for (int i = 0; i < 16; i++) {
        const uint32_t left = (uint32_t)((sixteen_ints)a)[i],
                       right = (uint32_t)((sixteen_ints)b)[i];
        sums[i] += flushed(left & 0xffff0000) * flushed(right & 0xffff0000);
        sums[i] += flushed(left << 16) * flushed(right << 16);
    }
    return (__m512)sums;
}

#endif
