// The metadata of a llama that has none in GGUF's form: a preset, or a GGJT file.
#pragma once

#include <jansson.h>

#include "base/status.h"

typedef struct tm_llama_sizes {
    int64_t layers, width, feed_forward, heads, kv_heads, vocabulary;
} tm_llama_sizes;

// Adds the architecture and its sizes, under GGUF's keys.
tunemul_status tm_llama_describe(const tm_llama_sizes *sizes, json_t *metadata);
