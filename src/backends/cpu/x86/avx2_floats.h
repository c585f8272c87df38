// Loading f16 and f32 weights, whose size in bytes is a constant at every call.
#pragma once

#include "backends/cpu/generic/floats.h"
#include "backends/cpu/x86/avx2.h"

// sum + a * b, in the register of `sum`. Given the choice of three forms of the instruction,
// compilers pass a dozen sums from register to register, and end up spilling some.
TM_INLINE __m256 tm_accumulate(__m256 sum, __m256 a, __m256 b) {
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
}

TM_INLINE __m256 tm_load_floats(const uint8_t *weights, int64_t bytes) {
    return bytes == 2 ? _mm256_cvtph_ps(_mm_loadu_si128((const void *)weights))
                      : _mm256_castsi256_ps(_mm256_loadu_si256((const void *)weights));
}

// Fewer than eight, then zeros.
TM_INLINE __m256 tm_load_last_floats(const uint8_t *weights, int64_t bytes, int64_t count) {
    uint8_t padded[32] = {0};
    memcpy(padded, weights, (size_t)(count * bytes));
    return tm_load_floats(padded, bytes);
}
