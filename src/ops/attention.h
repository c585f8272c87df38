// softmax(Q K^T * scale + mask) V in F32, a block of keys at a time, so that no score matrix exists
// and blocks that the mask hides cost nothing. Heads that share keys are computed together.
#pragma once

#include "backends/run.h"
#include "runtime/worker.h"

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
    tm_head_rows mask;         // f16, a row for each query; data may be NULL
    const float *sinks;        // NULL, or for each head the score of one more key that has no value
    float scale;
    float cap;      // unless 0, a scaled score s becomes cap * tanh(s / cap)
    float max_bias; // ALiBi's: if positive, each head multiplies the mask by a slope of its own

    int64_t mask_heads; // if over 1, the heads have masks of their own, which repeat after so many

    // NULL, or for each sequence and key its row of K and V. The mask hides any that is negative.
    const int32_t *key_rows;
    int64_t key_rows_stride; // between sequences
    bool values_start_keys;  // as in latent attention, whose V is a view of the longer K

    // Unless the length is 0, each query's last values are here, and only the others in `q`.
    tm_head_rows q_ends;
    int64_t end_length;

    // As key_block and attention_rows in tm_core, or 0 for the largest. They change no bits.
    int64_t key_block, most_task_rows;
} tm_attention;

// A task takes some of the rows that share a head of keys: every head of one query, then the
// next's. With few tasks the keys are cut into parts too, which a second phase joins.
typedef struct tm_attention_plan {
    tm_attention attention;
    char *partials; // of `partial_bytes`, for the caller to set
    int workers;
    int64_t scratch_bytes, partial_bytes;

    const struct tm_attention_kernel *kernel;
    const struct tm_panel_kernel *panel;
    int64_t group, rows, lanes; // heads and rows for each head of keys; rows in a panel
    int64_t mask_group;         // consecutive rows that have the same mask
    int64_t task_rows, row_groups, tasks, parts, part_keys;
    int64_t softmax_bytes, task_bytes;
} tm_attention_plan;

// None of these three reads the data. The last two need a supported attention with no size of 0.
bool tm_attention_supported(const tm_attention *attention, tm_isa isa);
tm_attention_plan tm_plan_attention(const tm_attention *attention, tm_isa isa, int workers);
int64_t tm_attention_workspace(const tm_attention *attention, tm_isa isa, int workers);

// The two phases, whose state is the plan. The second is needed only if there are partials.
tm_job_function tm_attention_run, tm_attention_join;

// Both, on the library's parallel-for. `workspace` is aligned to a cache line.
void tm_attend(const tm_attention *attention, tm_isa isa, const tm_threads *threads,
               void *workspace);
