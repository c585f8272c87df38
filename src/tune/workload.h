// Synthetic operands to time matmuls on. A model's weights come from memory, not from cache, so
// each run gets the next matrix of a pool several times the size of the cache.
#pragma once

#include "backends/run.h"

typedef struct tm_buffer {
    void *data;
    int64_t bytes;
} tm_buffer;

// Start from zero, with `cache_bytes` set.
typedef struct tm_workload {
    int64_t cache_bytes;
    const tm_type *type; // of the pool's weights
    tm_buffer pool, x, y, workspace;
    int64_t cursor; // the offset of the next matrix
} tm_workload;

// How many bytes must be read before the first of them has left a cache of this size.
int64_t tm_rotation_bytes(int64_t cache_bytes);

// Makes room for a matmul whose operands are dense, and points it at them.
tunemul_status tm_workload_attach(tm_workload *workload, tunemul_product *product);

// The weights that were read longest ago. `bytes` is at most the pool's.
const void *tm_workload_take(tm_workload *workload, int64_t bytes);

// Runs an attached matmul, on the next weights, `repeats` times. Gives each stage's mean seconds.
tunemul_status tm_workload_time(tm_workload *workload, tunemul_product *product,
                                const tm_strategy *strategy, const tm_threads *threads,
                                int64_t repeats, double stage_seconds[TUNEMUL_STAGES]);

void tm_workload_free(tm_workload *workload);

// Repeats the first `period` bytes over the whole buffer.
void tm_repeat_bytes(void *buffer, int64_t period, int64_t bytes);
