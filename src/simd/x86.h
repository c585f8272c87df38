// The vector layer on x86-64, at either width. vector.h says what each operation does.
#pragma once

#include <immintrin.h>

#include "simd/inline.h"
#include "types/type.h"

#if TM_VECTOR_BITS == 512 && !defined(TM_EIGHT_LANES)
#include "simd/avx512.h"
#else
#include "simd/avx2.h"
#endif

// The multiplies take unsigned weights, so a signed code is stored with this added.
enum { TM_CODE_BIAS = 128, TM_WEIGHED_BITS = 16 };

#if defined(TM_EMULATED)
#define TM_PIN(vector) (void)(vector)
#define tm_accumulate(sum, a, b) tm_fma(a, b, sum)
#define tm_accumulate16 tm_add16
#define tm_accumulate32 tm_add32
#else
#define TM_PIN(vector) __asm__ volatile("" : "+v"(vector))

// Given the choice of three forms of the instruction, compilers pass a dozen sums from register to
// register, and end up spilling some.
TM_INLINE tm_floats tm_accumulate(tm_floats sum, tm_floats a, tm_floats b) {
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

TM_INLINE tm_ints tm_accumulate16(tm_ints sum, tm_ints a) {
    __asm__ volatile("vpaddw %1, %0, %0" : "+v"(sum) : "v"(a));
    return sum;
}

TM_INLINE tm_ints tm_accumulate32(tm_ints sum, tm_ints a) {
    __asm__ volatile("vpaddd %1, %0, %0" : "+v"(sum) : "v"(a));
    return sum;
}
#endif

#define tm_set8 X86(set1_epi8)
#define tm_set16 X86(set1_epi16)
#define tm_set32 X86(set1_epi32)
#define tm_and X86_WHOLE(and)
#define tm_or X86_WHOLE(or)
#define tm_xor X86_WHOLE(xor)
#define tm_add8 X86(add_epi8)
#define tm_add16 X86(add_epi16)
#define tm_add32 X86(add_epi32)
#define tm_mul16 X86(mullo_epi16)
#define tm_mul32 X86(mullo_epi32)
#define tm_max32 X86(max_epi32)
#define tm_shl16(a, bits) X86(slli_epi16)(a, (uint8_t)(bits))
#define tm_shr16(a, bits) X86(srli_epi16)(a, (uint8_t)(bits))
#define tm_sar16(a, bits) X86(srai_epi16)(a, (uint8_t)(bits))
#define tm_shl32(a, bits) X86(slli_epi32)(a, (uint8_t)(bits))
#define tm_shr32(a, bits) X86(srli_epi32)(a, (uint8_t)(bits))
#define tm_sar32(a, bits) X86(srai_epi32)(a, (uint8_t)(bits))
#define tm_shr32_each X86(srlv_epi32)
#define tm_look_up X86(shuffle_epi8)
#define tm_pack16 X86(packus_epi16)
#define tm_zip8_low X86(unpacklo_epi8)
#define tm_zip8_high X86(unpackhi_epi8)
#define tm_zip16_low X86(unpacklo_epi16)
#define tm_zip16_high X86(unpackhi_epi16)
#define tm_zip32_low X86(unpacklo_epi32)
#define tm_zip32_high X86(unpackhi_epi32)
#define tm_zip64_low X86(unpacklo_epi64)
#define tm_zip64_high X86(unpackhi_epi64)
#define tm_byte_products X86(maddubs_epi16)
#define tm_word_products X86(madd_epi16)

#define tm_set_float X86(set1_ps)
#define tm_load_floats X86(loadu_ps)
#define tm_store_floats X86(storeu_ps)
#define tm_to_floats X86(cvtepi32_ps)
#define tm_addf X86(add_ps)
#define tm_subf X86(sub_ps)
#define tm_divf X86(div_ps)
#define tm_maxf X86(max_ps)
#define tm_mulf X86(mul_ps)
#define tm_fma X86(fmadd_ps)
#define tm_fnma X86(fnmadd_ps)

TM_INLINE tm_ints tm_load(const void *from) { return X86_WHOLE(loadu)(from); }
TM_INLINE void tm_store(void *to, tm_ints v) { X86_WHOLE(storeu)(to, v); }

TM_INLINE tm_ints tm_spread_two(tm_ints a, tm_ints b, int s) {
    const tm_floats first = tm_as_floats(a), second = tm_as_floats(b);
    return tm_as_ints(s == 0   ? X86(shuffle_ps)(first, second, 0x00)
                      : s == 1 ? X86(shuffle_ps)(first, second, 0x55)
                      : s == 2 ? X86(shuffle_ps)(first, second, 0xaa)
                               : X86(shuffle_ps)(first, second, 0xff));
}

TM_INLINE tm_ints tm_spread(tm_ints v, int s) { return tm_spread_two(v, v, s); }

TM_INLINE tm_ints tm_even_lanes(tm_ints a, tm_ints b) {
    return tm_as_ints(X86(shuffle_ps)(tm_as_floats(a), tm_as_floats(b), 0x88));
}

TM_INLINE tm_ints tm_odd_lanes(tm_ints a, tm_ints b) {
    return tm_as_ints(X86(shuffle_ps)(tm_as_floats(a), tm_as_floats(b), 0xdd));
}

// Not the gather instructions, which are slower on AMD's cores and on Intel's patched ones.
TM_INLINE tm_ints tm_gather_entries(const uint32_t *table, const size_t indices[TM_LANES]) {
    __m128i halves[2 * TM_EIGHTS];
    TM_UNROLL for (int h = 0; h < 2 * TM_EIGHTS; h++) {
        const size_t *own = indices + 4 * h;
        halves[h] = _mm_cvtsi32_si128((int)table[own[0]]);
        halves[h] = _mm_insert_epi32(halves[h], (int)table[own[1]], 1);
        halves[h] = _mm_insert_epi32(halves[h], (int)table[own[2]], 2);
        halves[h] = _mm_insert_epi32(halves[h], (int)table[own[3]], 3);
    }
    return tm_from_halves(halves);
}

// As f16 that are 256 times too small. Where all seven bits are set, the carry makes a NaN.
TM_INLINE tm_floats tm_load_e4m3(const void *from) {
    __m128i words[TM_EIGHTS];
    TM_UNROLL for (int e = 0; e < TM_EIGHTS; e++) {
        const __m128i bytes = _mm_loadl_epi64((const void *)((const char *)from + 8 * e));
        const __m128i moved = _mm_slli_epi16(_mm_cvtepi8_epi16(bytes), 7);
        const __m128i carried = _mm_add_epi16(moved, _mm_set1_epi16(0x80));
        words[e] = _mm_xor_si128(moved, _mm_and_si128(carried, _mm_set1_epi16(0x4000)));
    }
    return tm_mulf(tm_convert_f16(words), tm_set_float(256));
}

// A load from 2b bytes before block b puts its f16 in word b, so that blends can collect them.
TM_INLINE __m128i tm_leading_words(const uint8_t *const blocks[8]) {
    __m128i words[8];
    TM_UNROLL for (int b = 0; b < 8; b++) {
        words[b] = _mm_loadu_si128((const void *)(blocks[b] - 2 * b));
    }
    TM_UNROLL for (int b = 0; b < 2; b++) {
        words[b] = _mm_blend_epi32(_mm_blend_epi32(words[b], words[b + 2], 2), words[b + 4], 4);
        words[b] = _mm_blend_epi32(words[b], words[b + 6], 8);
    }
    return _mm_blend_epi16(words[0], words[1], 0xaa);
}

TM_INLINE tm_floats tm_leading_f16(const uint8_t *const blocks[TM_LANES]) {
    __m128i words[TM_EIGHTS];
    TM_UNROLL for (int e = 0; e < TM_EIGHTS; e++) words[e] = tm_leading_words(blocks + 8 * e);
    return tm_convert_f16(words);
}

#if TM_SUM_BITS == 16
#define tm_products tm_byte_products
#define tm_first_products(start, codes, x) tm_accumulate16(tm_products(codes, x), start)
#define tm_add_products(sums, codes, x) tm_accumulate16(sums, tm_products(codes, x))
#else
#define tm_products(codes, x) tm_add_products(tm_set32(0), codes, x)
#if TM_VECTOR_BITS == 512 || defined(TM_EMULATED)
#define tm_add_products X86(dpbusd_epi32)
#define tm_add_weighed X86(dpwssd_epi32)
#else
#define tm_add_products _mm256_dpbusd_avx_epi32
#define tm_add_weighed _mm256_dpwssd_avx_epi32
#endif
#endif
