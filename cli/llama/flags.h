// The flags of llama.cpp that change its speed and leave the model's quality alone.
#pragma once

#include <jansson.h>

#include "cli/llama/placements.h"

// llama.cpp's own -ub and -b.
enum { LLAMA_USUAL_UBATCH = 512, LLAMA_USUAL_BATCH = 2048 };

typedef struct llama_flags {
    llama_placement generation, prompt;
    int64_t ubatch;
    bool without_flash_attention;
} llama_flags;

typedef struct llama_test {
    bool is_prompt;
    int64_t tokens, depth;
    bool warms_up;
} llama_test;

// New arrays of words. `usual_threads` is the count that llama.cpp takes by itself.
json_t *llama_server_words(const llama_flags *flags, int usual_threads);
json_t *llama_bench_words(const llama_flags *flags, const llama_test *test);
