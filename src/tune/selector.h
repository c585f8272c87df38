// The strategy for every shape and batch, worked out ahead so that a look-up only reads.
#pragma once

#include "tune/timings.h"

typedef struct tm_range {
    int64_t up_to; // INT64_MAX in a shape's last range
    const tm_strategy *strategy;
} tm_range;

typedef struct tm_choices {
    tunemul_shape shape;       // both sides are 0 for a type's untuned choices
    const tm_timings *timings; // NULL for those
    tm_range *ranges;          // NULL in an empty slot
    size_t count;
} tm_choices;

// A hash table, at most half full. It points into the timings that it was built from.
typedef struct tm_selector {
    tm_choices *slots;
    size_t slot_count; // a power of two; 0 before it is built, when it finds nothing
} tm_selector;

// Replaces the selector's contents, which are empty after a failure. `backends` limits the
// choices, unless it is NULL.
tunemul_status tm_selector_build(tm_selector *selector, const tm_strategies *strategies,
                                 const tm_timings_list *list, const char *backends);
// The same for weights that are in a device's memory.
tunemul_status tm_selector_build_resident(tm_selector *selector, const tm_strategies *strategies,
                                          const tm_timings_list *list);
void tm_selector_free(tm_selector *selector);

// The exact shape's choices, else those of one with a growing side, else the type's.
const tm_choices *tm_selector_find(const tm_selector *selector, tunemul_shape shape);

// NULL for a type that cannot be multiplied.
const tm_strategy *tm_select(const tm_selector *selector, tunemul_shape shape, int64_t batch);

// The batch from which a device wins up to the largest that was measured, or 0 if none wins there.
int64_t tm_selector_streaming_batch(const tm_selector *selector, tunemul_shape shape);

// The estimate for `shape`, whose growing side may have another length than was measured.
// False if the strategy has no usable times for it.
bool tm_selector_estimate(const tm_selector *selector, tunemul_shape shape, int64_t batch,
                          const tm_strategy *strategy, tm_estimate *estimate);

// The least time among a backend's strategies with that need, or NaN if none has one at this batch.
double tm_selector_best_us(const tm_selector *selector, tunemul_shape shape, int64_t batch,
                           const char *backend, tm_need need);
