// What the quantized dot kernels share. A vector lane is one of the eight 32-value blocks of a
// unit, so a weight row is read front to back, its codes stay in registers for every activation
// row, and nothing is summed across lanes until the row ends.
#pragma once

#include "backends/cpu/x86/avx2.h"
#include "base/size.h"

enum {
    TM_DOT_ROWS = 16,
    TM_DOT_REGISTER_ROWS = 4, // up to here, the sums stay in registers
    TM_DOT_PREFETCH_BYTES = 6144,
    TM_DOT_CACHED_UNITS = 48, // of activations, with room to spare in a 32 KiB cache
};

typedef struct tm_lane_activations {
    __m256i codes[8]; // lane b of codes[s] holds values 4s to 4s + 3 of block b
    __m256 scale;
    union {
        struct {
            __m256 sum; // of the block's rounded values
            // -32 times each 16-bit lane's sum over codes[0..3] and codes[4..7]: centres 6-bit
            // codes
            __m256i centring[2];
            __m256i five_bit_centring; // -16 times its sum over all codes
            __m256i group_sums;        // of each 16 codes
        };
        struct { // as in tm_quad_block, whose order the codes then have too
            __m256 offset;
            __m256i steps[4];
        };
    };
} tm_lane_activations;

extern const tm_format tm_lane_format, tm_quad_lane_format;

// A unit of one weight row, with its codes in the same places as the activations'.
typedef struct tm_lane_weights {
    __m256i codes[8];
    __m256 scale;
    __m256 minimum;               // for types that have one
    __m256i factors[2], minimums; // for types with one for each 16 values
} tm_lane_weights;

// `blocks` is how many of the eight exist. The other lanes meet zeros, and need only be finite.
typedef void tm_lane_unpack(const uint8_t *unit, int64_t blocks, tm_lane_weights *w);
typedef __m256 tm_lane_multiply(const tm_lane_weights *w, const tm_lane_activations *x,
                                __m256 total);

TM_INLINE __m256i tm_lane_products(const tm_lane_weights *w, const tm_lane_activations *x,
                                   int first, int count) {
    __m256i sum = _mm256_maddubs_epi16(w->codes[first], x->codes[first]);
    TM_UNROLL for (int s = first + 1; s < first + count; s++) {
        sum = _mm256_add_epi16(sum, _mm256_maddubs_epi16(w->codes[s], x->codes[s]));
        TM_PIN(sum);
    }
    return sum;
}

// Fills each half with its own group `s` of four bytes.
TM_INLINE __m256i tm_spread_four(__m256i bytes, int s) {
    return s == 0   ? _mm256_shuffle_epi32(bytes, 0x00)
           : s == 1 ? _mm256_shuffle_epi32(bytes, 0x55)
           : s == 2 ? _mm256_shuffle_epi32(bytes, 0xaa)
                    : _mm256_shuffle_epi32(bytes, 0xff);
}

// Bring each lane of a half its own pair of a byte's bits.
TM_INLINE __m256i tm_even_shifts(void) { return _mm256_setr_epi32(0, 2, 4, 6, 0, 2, 4, 6); }

// The eight blocks of a type with 32 values in each; missing ones repeat the last.
TM_INLINE void tm_find_blocks(const uint8_t *unit, int64_t blocks, int64_t block_bytes,
                              const uint8_t *addresses[8]) {
    TM_UNROLL for (int b = 0; b < 8; b++) {
        addresses[b] = unit + tm_min(b, blocks - 1) * block_bytes;
    }
}

// The f16 that each block starts with. Loads from 2b bytes before block b put it in word b, so that
// blends can collect them.
TM_INLINE __m256 tm_leading_halves(const uint8_t *const addresses[8], int64_t blocks) {
    if (blocks < 8) return tm_gather_halves(addresses, 0);
    __m128i words[8];
    TM_UNROLL for (int b = 0; b < 8; b++) {
        words[b] = _mm_loadu_si128((const void *)(addresses[b] - 2 * b));
    }
    TM_UNROLL for (int b = 0; b < 2; b++) {
        words[b] = _mm_blend_epi32(_mm_blend_epi32(words[b], words[b + 2], 2), words[b + 4], 4);
        words[b] = _mm_blend_epi32(words[b], words[b + 6], 8);
    }
    return _mm256_cvtph_ps(_mm_blend_epi16(words[0], words[1], 0xaa));
}

TM_INLINE void tm_lane_unit(const uint8_t *unit, int64_t blocks, const tm_lane_activations *x,
                            __m256 *sums, tm_lane_unpack unpack, tm_lane_multiply multiply,
                            int rows) {
    tm_lane_weights w;
    unpack(unit, blocks, &w);
    TM_UNROLL for (int row = 0; row < rows; row++) sums[row] = multiply(&w, &x[row], sums[row]);
}

TM_INLINE void tm_lane_dot(const tm_panel_rows *w, int64_t k, const char *x, int64_t x_unit_stride,
                           float *totals, int64_t unit_bytes, tm_lane_unpack unpack,
                           tm_lane_multiply multiply, int rows) {
    for (int column = 0; column < TM_PANEL; column++) {
        __m256 sums[TM_DOT_REGISTER_ROWS];
        TM_UNROLL for (int row = 0; row < rows; row++) sums[row] = _mm256_setzero_ps();
        const uint8_t *unit = w->rows[column];
        const char *x_unit = x;
        int64_t left = k;
        for (; left >= TM_UNIT; left -= TM_UNIT, unit += unit_bytes, x_unit += x_unit_stride) {
            TM_UNROLL for (int64_t line = 0; line < unit_bytes; line += TM_CACHE_LINE) {
                __builtin_prefetch(unit + TM_DOT_PREFETCH_BYTES + line, 0, 2);
            }
            tm_lane_unit(unit, 8, (const void *)x_unit, sums, unpack, multiply, rows);
        }
        if (left > 0)
            tm_lane_unit(unit, left / 32, (const void *)x_unit, sums, unpack, multiply, rows);
        TM_UNROLL for (int row = 0; row < rows; row++) {
            totals[row * TM_PANEL + column] = tm_sum_lanes(sums[row]);
        }
    }
}

// More rows of X outgrow the first-level cache, so a stretch of them meets the whole panel before
// the next is read. Meanwhile the next panel comes in from memory.
TM_INLINE void tm_lane_dot_many(const tm_panel_rows *w, int64_t k, const char *x,
                                int64_t x_unit_stride, float *totals, int64_t unit_bytes,
                                tm_lane_unpack unpack, tm_lane_multiply multiply, int rows) {
    __m256 sums[TM_PANEL][TM_DOT_ROWS];
    for (int column = 0; column < TM_PANEL; column++)
        for (int row = 0; row < rows; row++) sums[column][row] = _mm256_setzero_ps();
    const int64_t units = tm_ceil_div(k, TM_UNIT), stretch = TM_DOT_CACHED_UNITS / rows;
    const int64_t next_panel = TM_PANEL * (w->rows[1] - w->rows[0]);
    for (int64_t first = 0; first < units; first += stretch) {
        const int64_t end = tm_min(first + stretch, units);
        for (int column = 0; column < TM_PANEL; column++) {
            for (int64_t index = first; index < end; index++) {
                const uint8_t *unit = w->rows[column] + index * unit_bytes;
                const tm_lane_activations *x_unit = (const void *)(x + index * x_unit_stride);
                TM_UNROLL for (int64_t line = 0; line < unit_bytes; line += TM_CACHE_LINE) {
                    __builtin_prefetch(unit + next_panel + line, 0, 2);
                }
                tm_lane_weights weights;
                if (index < k / TM_UNIT) unpack(unit, 8, &weights);
                else unpack(unit, k % TM_UNIT / 32, &weights);
                __m256 *sum = sums[column];
                for (; sum + 2 <= sums[column] + rows; sum += 2, x_unit += 2) {
                    sum[0] = multiply(&weights, x_unit, sum[0]);
                    sum[1] = multiply(&weights, x_unit + 1, sum[1]);
                }
                if (rows % 2) *sum = multiply(&weights, x_unit, *sum);
            }
        }
    }
    for (int row = 0; row < rows; row++) {
        for (int column = 0; column < TM_PANEL; column += 4)
            _mm_store_ps(totals + row * TM_PANEL + column,
                         tm_sum_four(sums[column][row], sums[column + 1][row],
                                     sums[column + 2][row], sums[column + 3][row]));
    }
}

#define TM_LANE_DOT_KERNEL(suffix, type_id, unit_bytes, activations, usual_up_to, unpack,          \
                           multiply)                                                               \
    static void dot_##suffix(const tm_panel_rows *w, int64_t k, const void *x,                     \
                             int64_t x_unit_stride, int rows, float *totals) {                     \
        if (rows > TM_DOT_REGISTER_ROWS)                                                           \
            tm_lane_dot_many(w, k, x, x_unit_stride, totals, unit_bytes, unpack, multiply, rows);  \
        else                                                                                       \
            TM_WITH_ROWS(rows, TM_DOT_REGISTER_ROWS, tm_lane_dot, w, k, x, x_unit_stride, totals,  \
                         unit_bytes, unpack, multiply);                                            \
    }                                                                                              \
    const tm_kernel tm_avx2_dot_##suffix = {.name = "avx2-dot",                                    \
                                            .type = (type_id),                                     \
                                            .isa = TM_ISA_AVX2,                                    \
                                            .format = &(activations),                              \
                                            .rows = TM_DOT_ROWS,                                   \
                                            .small_batch = (usual_up_to),                          \
                                            .dot = dot_##suffix}
