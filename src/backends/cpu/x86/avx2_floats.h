// Loading f16, bf16 and f32 weights, whose type is a constant at every call.
#pragma once

#include "backends/cpu/generic/floats.h"
#include "backends/cpu/x86/avx2.h"

// sum + a * b, in the register of `sum`. Given the choice of three forms of the instruction,
// compilers pass a dozen sums from register to register, and end up spilling some.
TM_INLINE __m256 tm_accumulate(__m256 sum, __m256 a, __m256 b) {
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
}

TM_INLINE int64_t tm_float_bytes(tunemul_type type) { return type == TUNEMUL_F32 ? 4 : 2; }

TM_INLINE __m256 tm_load_floats(const uint8_t *weights, tunemul_type type) {
    if (type == TUNEMUL_F32) return _mm256_castsi256_ps(_mm256_loadu_si256((const void *)weights));
    const __m128i halves = _mm_loadu_si128((const void *)weights);
    if (type == TUNEMUL_F16) return _mm256_cvtph_ps(halves);
    // A shuffle, which leaves the multipliers' ports free.
    return _mm256_castsi256_ps(_mm256_shuffle_epi8(
        _mm256_broadcastsi128_si256(halves),
        _mm256_setr_epi8(-1, -1, 0, 1, -1, -1, 2, 3, -1, -1, 4, 5, -1, -1, 6, 7, //
                         -1, -1, 8, 9, -1, -1, 10, 11, -1, -1, 12, 13, -1, -1, 14, 15)));
}

// Fewer than eight, then zeros.
TM_INLINE __m256 tm_load_last_floats(const uint8_t *weights, tunemul_type type, int64_t count) {
    uint8_t padded[32] = {0};
    memcpy(padded, weights, (size_t)(count * tm_float_bytes(type)));
    return tm_load_floats(padded, type);
}
