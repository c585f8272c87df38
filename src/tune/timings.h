// Measured stage times, and estimates from them.
#pragma once

#include "backends/backend.h"

// The length at which a side that grows is measured.
enum { TM_GROWING_LENGTH = 1024, TM_MAX_BATCH = 16384 };

typedef struct tm_sample {
    int64_t batch;
    double stage_us[TUNEMUL_STAGES];
    double noise; // the standard error of the total over the default strategy's, as a fraction
} tm_sample;

static inline double tm_stages_total(const double times[TUNEMUL_STAGES]) {
    return times[TUNEMUL_PREPARE] + times[TUNEMUL_COMPUTE] + times[TUNEMUL_FINISH];
}

// One strategy on one shape.
typedef struct tm_curve {
    char name[TM_NAME_BYTES];
    tm_stage stages[TUNEMUL_STAGES]; // as declared when it was measured
    char device[TM_DETAIL_BYTES];    // empty for the host
    bool rejected;                   // it gave a wrong result, and has no samples
    tm_sample *samples;              // by rising batch; they end early for a clear loser
    size_t count;
    const tm_strategy *strategy; // NULL if this context has none of that name, stages and device
} tm_curve;

typedef struct tm_timings {
    tunemul_shape shape;
    tunemul_effort effort;
    int64_t max_batch; // the largest measured
    int other_threads; // the count that it was measured with, if that is not the tuner's; else 0
    tm_curve *curves;
    size_t count;
} tm_timings;

typedef struct tm_timings_list {
    tm_timings *items;
    size_t count;
} tm_timings_list;

static inline bool tm_same_shape(tunemul_shape a, tunemul_shape b) {
    return a.type == b.type && a.n == b.n && a.k == b.k;
}

// Fails unless the type can be multiplied and the sides suit it.
tunemul_status tm_shape_check(tunemul_shape shape);

// A matmul with no matrices, to ask strategies about.
tunemul_product tm_shape_product(tunemul_shape shape, int64_t batch);

// Each returns the new item, zeroed, or NULL if memory ran out.
tm_sample *tm_curve_add(tm_curve *curve);
tm_curve *tm_timings_add(tm_timings *timings);

// Only finds a curve whose strategy is set.
tm_curve *tm_timings_curve(const tm_timings *timings, const tm_strategy *strategy);
void tm_timings_free(tm_timings *timings);

// Makes timings that were measured with one thread count serve another. Nothing changes if the two
// are equal.
void tm_timings_adapt(tm_timings *timings, int measured_threads, int threads);

tm_timings *tm_timings_find(const tm_timings_list *list, tunemul_shape shape);
// Moves `timings` into the list, in place of an item or just after the last.
tunemul_status tm_timings_put_at(tm_timings_list *list, size_t index, tm_timings *timings);
void tm_timings_list_free(tm_timings_list *list);

// Sets every curve's strategy.
void tm_timings_bind(tm_timings_list *list, const tm_strategies *strategies);

// The first stage whose declarations differ, or -1.
int tm_differing_stage(const tm_stage a[TUNEMUL_STAGES], const tm_stage b[TUNEMUL_STAGES]);

typedef struct tm_estimate {
    double stage_us[TUNEMUL_STAGES], total_us;
    double noise_us; // grows with the distance from the measured range
} tm_estimate;

// The curve needs a sample. With only one, times are taken to be proportional to the batch.
tm_estimate tm_curve_estimate(const tm_curve *curve, int64_t batch);
