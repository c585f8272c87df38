// What llama.cpp makes of a layer, besides multiplying by its weights.
#pragma once

#include "model/parts.h"

typedef struct tm_layer {
    bool runs;               // false for those that only draft further tokens
    int64_t heads, kv_heads; // both 0 in a layer without attention
    int64_t key_length, value_length;
    int64_t window; // the most keys that a query sees; 0 for the whole context
    bool chunked;   // the window starts anew at each multiple of its length
    // A layer may read an earlier one's cache, and latent attention finds its values in the keys.
    bool caches_keys, is_latent;
} tm_layer;

// Counts are bounded, so that a few of them multiply without overflow.
tm_layer tm_model_layer(const tm_model *model, const tm_parts *parts, int64_t index);
