// Finding the flags with which this llama.cpp runs a model fastest.
#pragma once

#include "cli/llama/flags.h"
#include "cli/llama/runner.h"
#include "model/model.h"

// Set the fields above `usual`.
typedef struct llama_search {
    const llama_runner *runner;
    const tm_machine *machine;
    const tm_model *model;
    int64_t most_threads; // or 0
    double start, end;    // no race begins that could not be decided by the end

    llama_flags usual, best; // the first has llama.cpp's defaults, within `most_threads`
    int usual_threads;       // llama.cpp's default
    double prompt_tps, generation_tps, loading_seconds;
    int64_t spare_bytes;        // free beside the running model
    int64_t ubatch_extra_bytes; // what a larger -ub was seen to cost
    bool was_busy;              // so some race changed nothing
} llama_search;

// Says on standard error what it could not try.
tunemul_status llama_search_flags(llama_search *search);

// A test that takes about so long, of a power of two of tokens.
llama_test llama_test_lasting(const llama_search *search, bool is_prompt, double seconds,
                              int64_t fewest_tokens, int64_t most_tokens);
