// softmax(Q K^T * scale + mask) V in F32, a block of keys at a time, so that no score matrix exists
// and blocks that the mask hides cost nothing. Heads that share keys are computed together.
#pragma once

#include "backends/run.h"

// Rows of consecutive values. Distances are in bytes.
typedef struct tm_head_rows {
    tunemul_type type;
    void *data;
    int64_t row, head, sequence;
} tm_head_rows;

typedef struct tm_attention {
    int64_t queries, keys, sequences;
    int64_t heads, kv_heads; // the first is a multiple of the second
    int64_t key_length, value_length;
    tm_head_rows q, k, v, out; // `q` and `out` are f32
    tm_head_rows mask;         // f16, a row for each query, alike for all heads; data may be NULL
    const float *sinks;        // NULL, or for each head the score of one more key that has no value
    float scale;
    float cap; // unless 0, a scaled score s becomes cap * tanh(s / cap)
} tm_attention;

// Reads none of the data.
bool tm_attention_supported(const tm_attention *attention, tm_isa isa);

// These need a supported attention with no size of 0. `workspace` is aligned to a cache line.
int64_t tm_attention_workspace(const tm_attention *attention, tm_isa isa, int workers);
void tm_attend(const tm_attention *attention, tm_isa isa, const tm_threads *threads,
               void *workspace);
