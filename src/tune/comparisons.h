// How our kernels compare with those of a host's ggml, as the store keeps it.
#pragma once

#include "tune/store.h"

enum { TM_MOST_COMPARED_BATCHES = 16 };

// The host's time over ours.
typedef struct tm_speedup {
    int64_t batch;
    double over_best;  // in its fastest layout, which a weight that we take no longer has
    double over_plain; // in the file's layout, in which it can still run any batch that we decline
} tm_speedup;

typedef struct tm_comparison {
    tunemul_shape shape;
    tm_speedup speedups[TM_MOST_COMPARED_BATCHES]; // by rising batch; at least one
    size_t count;
} tm_comparison;

typedef struct tm_comparisons {
    tm_comparison *items; // released with free()
    size_t count;
} tm_comparisons;

// Fills an empty list. The thread count is not part of the key, since a host places its weights
// before it tells us that.
tunemul_status tm_comparisons_load(const char *path, const tm_machine *machine, const char *host,
                                   tm_comparisons *list);
tunemul_status tm_comparison_save(const char *path, const tm_machine *machine, const char *host,
                                  const tm_comparison *comparison);

// The exact shape's, else that of one with a growing side, else NULL.
const tm_comparison *tm_comparisons_find(const tm_comparisons *list, tunemul_shape shape);

// Whether taking such weights gains at some batch and loses at none.
bool tm_comparison_favours_weights(const tm_comparison *comparison);

// Whether to run this batch, once the weights are in the file's layout.
bool tm_comparison_favours_batch(const tm_comparison *comparison, int64_t batch);

// Whether taking the weights loses at no batch, even if it gains at none.
bool tm_comparison_allows_weights(const tm_comparison *comparison);
