// The contract between attention kernels and their driver.
//
// A panel is `lanes` query rows side by side: its queries are [key_length][lanes], its scores
// [key][lanes] and its outputs [value_length][lanes]. A narrow panel's queries and outputs are
// [lanes][length] instead. Lengths are multiples of 8.
#pragma once

#include "kernels/matmul.h"

enum {
    TM_KEY_BLOCK = 128,
    TM_MOST_TASK_ROWS = 128, // enough for decoding the keys not to show
    TM_NARROW_SIZES = 3,
    TM_HALF_MINUS_INFINITY = 0xfc00
};

// A softmax in progress: `sum` and `outputs` are of exp(score - highest).
typedef struct tm_softmax {
    _Alignas(64) float highest[TM_WIDEST_PANEL];
    float sum[TM_WIDEST_PANEL];
    float outputs[];
} tm_softmax;

static inline tm_softmax *tm_softmax_at(tm_softmax *first, int64_t bytes) {
    return (tm_softmax *)((char *)first + bytes);
}

// Rows of the next block, which a narrow panel asks for while it computes.
typedef struct tm_upcoming_rows {
    const uint8_t *first;
    int64_t stride, bytes, count;
} tm_upcoming_rows;

// Decoded rows lie this much further apart than they are long, so that a column of them does not
// fall into a few sets of the first-level cache.
enum { TM_ROW_PADDING = 16 };

// Other heads lie between a cache's rows, which hides them from the hardware's prefetching.
enum { TM_ROWS_AHEAD = 16 };

// Keys or values.
typedef struct tm_cache_rows {
    tunemul_type type;
    const uint8_t *first;
    int64_t stride;

    const int32_t *index; // NULL, or which row each is; a negative one decodes to zeros
    tm_upcoming_rows upcoming;
} tm_cache_rows;

typedef struct tm_panel_kernel {
    int64_t lanes;
    bool is_narrow; // it then reads f16 too, and that through an index with no negative row
    // Brings a query for each lane into the panel's order.
    void (*pack)(const float *const *rows, int64_t length, float scale, float *queries);
    // Sets the first `count` rows to the sum of the parts' outputs, each times its `highest`. It
    // overwrites the first part's.
    void (*join)(tm_softmax *first, int64_t parts, int64_t part_bytes, int64_t length,
                 float *const *rows, int64_t count);
    // These two may touch the keys up to the next multiple of 8, and the scores up to one of 16.
    void (*score)(const float *queries, const tm_cache_rows *keys, int64_t length, int64_t count,
                  float *scores);
    // Takes `count` more keys into the softmax, and overwrites their scores. It adds up the values
    // of `sweep` keys at a time.
    void (*absorb)(float *scores, const tm_cache_rows *values, int64_t length, int64_t count,
                   int64_t sweep, tm_softmax *softmax);
} tm_panel_kernel;

// Of one query's mask over a block of keys.
typedef struct tm_visible {
    int64_t zeros; // keys before this have nothing added
    int64_t end;   // keys from here on are hidden
} tm_visible;

typedef struct tm_attention_kernel {
    void (*decode)(const tm_cache_rows *rows, int64_t length, int64_t count, float *values);
    tm_visible (*read_mask)(const tm_half *mask, int64_t count);
    void (*cap)(float *scores, int64_t count, float cap);
    // Of a wide panel's scores, adds to each key's sum those that are positive, each times its
    // lane's weight.
    void (*add_positive_lanes)(const float *scores, const float *weights, int64_t count,
                               float *sums);
    const tm_panel_kernel *wide; // of two vectors' lanes
    // Of 1, 2 and 4 lanes. The first are for lengths that are multiples of 16.
    const tm_panel_kernel *narrow, *narrow_eights;
} tm_attention_kernel;

extern const tm_attention_kernel tm_avx2_attention, tm_avx512_attention, tm_dotprod_attention;

// NULL for portable C.
static inline const tm_attention_kernel *tm_attention_kernel_for(tm_isa isa) {
#if defined(__x86_64__)
    if (tm_isa_includes(isa, TM_ISA_AVX512)) return &tm_avx512_attention;
    if (tm_isa_includes(isa, TM_ISA_AVX2)) return &tm_avx2_attention;
#elif defined(__aarch64__)
    if (tm_isa_includes(isa, TM_ISA_DOTPROD)) return &tm_dotprod_attention;
#endif
    (void)isa;
    return NULL;
}
