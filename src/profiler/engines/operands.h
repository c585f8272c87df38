// The host's memory that all probes share. Its weights are valid in every type, so that one pool,
// read in a circle, keeps each of them out of the cache.
#pragma once

#include "backends/run.h"
#include "profiler/engines/engine.h"

// Scores of any type's keys stay small under it, so that no weight of theirs is subnormal.
#define TM_ATTENTION_SCALE 1e-3F

enum { TM_MASK_BYTES = TM_PROMPT_BATCH * TM_USUAL_SIDE * 2 };

typedef struct tm_operands {
    // The plug-in moves weights into huge pages, and llama.cpp leaves them in small ones. Where
    // memory is short, the two pools are one.
    char *pool, *small_page_pool;
    int64_t pool_bytes, cursor;
    float *x, *y;    // each TM_PROMPT_BATCH rows of the longest side
    int64_t x_bytes; // and of Y
    void *mask;      // hides none of TM_USUAL_SIDE keys from TM_PROMPT_BATCH queries
    int32_t routes[TM_ROUTES];
    int64_t spare_bytes; // of the host's memory, that probes may yet take
} tm_operands;

// They need freeing whatever the status.
tunemul_status tm_operands_make(const tm_machine *machine, const tm_threads *threads,
                                int64_t available_bytes, int64_t longest_side,
                                tm_operands *operands);
void tm_operands_free(tm_operands *operands);

// The weights that were read longest ago. `bytes` is at most the pool's.
char *tm_operands_take(tm_operands *operands, int64_t bytes);

// That, as an offset into any pool, whose cursor starts at 0.
int64_t tm_take_in_circle(int64_t *cursor, int64_t pool_bytes, int64_t bytes, int64_t alignment);

// `bytes` is a multiple of 8.
void tm_fill_weights(void *weights, int64_t bytes, uint64_t seed);
