// The contract between attention kernels and their driver.
//
// A panel is `lanes` query rows side by side: its queries are [key_length][lanes], its scores
// [key][lanes] and its outputs [value_length][lanes]. All arrays are aligned to a cache line, and
// lengths are multiples of 8.
#pragma once

#include "backends/cpu/kernel.h"

enum { TM_KEY_BLOCK = 128, TM_HALF_MINUS_INFINITY = 0xfc00 };

// A softmax in progress: `sum` and `outputs` are of exp(score - highest).
typedef struct tm_softmax {
    _Alignas(64) float highest[TM_WIDEST_PANEL];
    float sum[TM_WIDEST_PANEL];
    float outputs[];
} tm_softmax;

// Both may touch the keys and scores from `count` up to the next multiple of 8.
typedef struct tm_panel_kernel {
    int64_t lanes;
    void (*score)(const float *queries, const float *keys, int64_t length, int64_t count,
                  float *scores);
    // Takes `count` more keys into the softmax, and overwrites their scores.
    void (*absorb)(float *scores, const float *values, int64_t length, int64_t count,
                   tm_softmax *softmax);
} tm_panel_kernel;

// Of one query's mask over a block of keys.
typedef struct tm_visible {
    int64_t zeros; // keys before this have nothing added
    int64_t end;   // keys from here on are hidden
} tm_visible;

typedef struct tm_attention_kernel {
    bool (*loads)(tunemul_type type);
    // Decodes `count` rows that lie `stride` bytes apart.
    void (*load)(tunemul_type type, const uint8_t *rows, int64_t stride, int64_t length,
                 int64_t count, float *values);
    tm_visible (*read_mask)(const tm_half *mask, int64_t count);
    void (*cap)(float *scores, int64_t count, float cap);
    const tm_panel_kernel *wide, *narrow; // of two vectors' lanes, and of one
} tm_attention_kernel;

extern const tm_attention_kernel tm_avx2_attention, tm_avx512_attention, tm_dotprod_attention;
