// The job that runs steps, for the other files of a schedule.
#pragma once

#include "runtime/phases.h"

struct tm_chain {
    struct tm_chained_step *first, *last;
    int64_t tokens, token_cost, task_tokens;
    int workers;
    int64_t scratch_bytes;
};

// Once the buffers have their places.
void tm_chains_finish(tm_schedule *schedule);

void tm_chain_describe(const tm_chain *chain, char *text, size_t size);
