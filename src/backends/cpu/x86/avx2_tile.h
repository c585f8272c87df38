// What the quantized tile kernels share. A vector lane is a column of Y, and two vectors are a
// panel. Four activation bytes are broadcast to every lane, so nothing is summed across lanes, and
// products stay in 16 bits for as long as they fit.
#pragma once

#include "backends/cpu/x86/avx2.h"

// Twelve sums, two vectors of weights, a broadcast and a product fill the sixteen registers.
enum { TM_TILE_ROWS = 6 };
enum { TM_NARROW_UP_TO = 24 };

// Multiplies `steps` times four values of each row into `sums`, which it continues if `started`.
TM_INLINE void tm_tile_products(const __m256i (*codes)[2], const int8_t *x, size_t x_row_bytes,
                                size_t steps, bool started, __m256i sums[][2],
                                tm_upcoming *upcoming, size_t rows) {
    TM_UNROLL for (size_t step = 0; step < steps; step++) {
        if (step % 4 == 0) tm_prefetch_upcoming(upcoming, TM_UNIT / 16);
        __m256i w[2] = {codes[step][0], codes[step][1]};
        TM_PIN(w[0]);
        TM_PIN(w[1]);
        TM_UNROLL for (size_t row = 0; row < rows; row++) {
            __m256i four = tm_broadcast_bytes(x + row * x_row_bytes + 4 * step);
            TM_PIN(four);
            TM_UNROLL for (int side = 0; side < 2; side++) {
                const __m256i pairs = _mm256_maddubs_epi16(w[side], four);
                sums[row][side] =
                    started || step > 0 ? _mm256_add_epi16(sums[row][side], pairs) : pairs;
                TM_PIN(sums[row][side]);
            }
        }
    }
}

// Call it after each block, or the totals are copied to the stack and back at each call.
TM_INLINE void tm_tile_keep_totals(void) { __asm__ volatile("" : : : "memory"); }

TM_INLINE void tm_tile_add(float *totals, size_t row, size_t side, __m256 value, __m256 scale) {
    float *total = totals + row * TM_PANEL + 8 * side;
    _mm256_store_ps(total, _mm256_fmadd_ps(value, scale, _mm256_load_ps(total)));
}

// Defines a tile function from an inline one, which may be followed by its first arguments.
#define TM_TILE_FUNCTION(name, most_rows, ...)                                                     \
    static void name(const void *w, const void *x, int64_t count, int rows, float *totals,         \
                     tm_upcoming upcoming) {                                                       \
        tm_upcoming *ahead = &upcoming;                                                            \
        TM_WITH_ROWS(rows, most_rows, __VA_ARGS__, w, x, count, totals, ahead);                    \
    }

// Takes the including file's `panel` and `unpack_SUFFIX`.
#define TM_TILE_KERNEL(suffix, type_id, activations, most_rows, tile_function)                     \
    const tm_kernel tm_avx2_tile_##suffix = {.name = "avx2-tile",                                  \
                                             .type = (type_id),                                    \
                                             .isa = TM_ISA_AVX2,                                   \
                                             .format = &(activations),                             \
                                             .rows = (most_rows),                                  \
                                             .small_batch = TM_NARROW_UP_TO,                       \
                                             .unpacked_bytes = sizeof(panel),                      \
                                             .unpack = unpack_##suffix,                            \
                                             .tile = (tile_function)}
