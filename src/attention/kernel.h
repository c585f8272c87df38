// The contract between attention kernels and their driver.
//
// A panel is `lanes` query rows side by side: its queries are [key_length][lanes], its scores
// [key][lanes] and its outputs [value_length][lanes]. A narrow panel's queries and outputs are
// [lanes][length] instead. Lengths are multiples of 8.
#pragma once

#include "backends/cpu/kernel.h"

enum { TM_KEY_BLOCK = 128, TM_NARROW_SIZES = 3, TM_HALF_MINUS_INFINITY = 0xfc00 };

// A softmax in progress: `sum` and `outputs` are of exp(score - highest).
typedef struct tm_softmax {
    _Alignas(64) float highest[TM_WIDEST_PANEL];
    float sum[TM_WIDEST_PANEL];
    float outputs[];
} tm_softmax;

// Keys or values.
typedef struct tm_cache_rows {
    tunemul_type type;
    const uint8_t *first;
    int64_t stride;
    int64_t ahead; // bytes from those that are read to those that are prefetched
} tm_cache_rows;

// Both may touch the keys up to the next multiple of 8, and the scores up to one of 16.
typedef struct tm_panel_kernel {
    int64_t lanes;
    bool is_narrow; // it then reads f16 or f32 at any stride, and otherwise f32 without gaps
    void (*score)(const float *queries, const tm_cache_rows *keys, int64_t length, int64_t count,
                  float *scores);
    // Takes `count` more keys into the softmax, and overwrites their scores.
    void (*absorb)(float *scores, const tm_cache_rows *values, int64_t length, int64_t count,
                   tm_softmax *softmax);
} tm_panel_kernel;

// Of one query's mask over a block of keys.
typedef struct tm_visible {
    int64_t zeros; // keys before this have nothing added
    int64_t end;   // keys from here on are hidden
} tm_visible;

typedef struct tm_attention_kernel {
    bool (*loads)(tunemul_type type);
    void (*decode)(const tm_cache_rows *rows, int64_t length, int64_t count, float *values);
    tm_visible (*read_mask)(const tm_half *mask, int64_t count);
    void (*cap)(float *scores, int64_t count, float cap);
    const tm_panel_kernel *wide; // of two vectors' lanes
    // Of 1, 2 and 4 lanes. The first are for lengths that are multiples of 16.
    const tm_panel_kernel *narrow, *narrow_eights;
} tm_attention_kernel;

extern const tm_attention_kernel tm_avx2_attention, tm_avx512_attention, tm_dotprod_attention;
