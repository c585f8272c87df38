// What a layer holds besides its weights, as its tensors and the model's keys show it.
#pragma once

#include "model/parts.h"

typedef enum tm_recurrent_kind {
    TM_NO_STATE,
    TM_DELTA_NET,
    TM_SCAN,              // Mamba-2's, with one rate of decay for a head
    TM_OTHER_RECURRENCE,  // Mamba-1, RWKV and linear attention
    TM_SHORT_CONVOLUTION, // remembers a few tokens, and has no matrix
} tm_recurrent_kind;

// Each head has a matrix of `rows` by `length`, and `groups` of them share their keys.
typedef struct tm_recurrent {
    int64_t kind; // a tm_recurrent_kind
    int64_t heads, groups, rows, length;
    int64_t channels;       // of its convolution
    int64_t history, state; // floats for each sequence: the last tokens, and the rest
} tm_recurrent;

// It has no padding, so two are alike if their bytes are.
typedef struct tm_layer {
    int64_t passes; // of a token through it, each with a cache; 0 for one that only drafts tokens
    int64_t heads, kv_heads; // both 0 in a layer without attention
    int64_t key_length, value_length;
    int64_t window; // the most keys that a query sees; 0 for the whole context
    // Sparse attention keeps a second cache, to choose keys by. These are its values for a token.
    int64_t index_keys, index_values;
    // Beside its window, it keeps a row of this length for so many tokens.
    int64_t compression, compressed_length;
    tm_recurrent recurrent;
    int32_t is_chunked;  // the window starts anew at each multiple of its length
    int32_t caches_keys; // not if it reads an earlier layer's cache, or a whole text at once
    int32_t reads_other_cache;
    int32_t is_latent;       // its values are the start of its keys
    int32_t has_own_slots;   // its cache is never shared among sequences
    int32_t sees_batch_only; // as an encoder does
} tm_layer;

// Counts are bounded, so that a few of them multiply without overflow.
tm_layer tm_model_layer(const tm_model *model, const tm_parts *parts, int64_t index);

// A latent layer as the plug-in attends to it in a prompt, with each head's own keys and values.
// Any other layer comes back as it is.
tm_layer tm_expanded_layer(const tm_part *part, const tm_layer *layer);

// Whether the file states a window, and nothing says which layers have it.
bool tm_model_hides_windows(const tm_model *model);
