// Times several strategies against each other on one shape at one batch.
#pragma once

#include "base/log.h"
#include "tune/timings.h"
#include "tune/workload.h"

typedef struct tm_race {
    tm_workload *workload;
    const tm_threads *threads;
    const tm_logger *logger;
    tunemul_shape shape;
    int64_t batch;
    int64_t passes;
    int64_t slice_scale; // 1 for the usual share of the rows
    double hurry_after;  // a time from which no more than three passes are run
    // Grows by the time that devices take to compile, by which `hurry_after` is late. May be NULL.
    double *compile_seconds;
    // Asked before each run. Any other answer than TUNEMUL_OK ends the race with that status.
    tunemul_status (*go_on)(void *user);
    void *user;
} tm_race;

typedef struct tm_entrant {
    const tm_strategy *strategy; // it accepts the shape at this batch
    bool rejected;               // set if its result was wrong
    bool withdrew;               // set with that if its device failed instead
    bool barred;                 // set with that if its device could not run it
    tm_sample sample;            // set otherwise, scaled to the whole shape
} tm_entrant;

// The first entrant is the default, which the others' noise is measured against.
tunemul_status tm_run_race(const tm_race *race, tm_entrant *entrants, size_t count);

// The shape as it is measured: with a growing side, that is several attention heads at once.
tunemul_product tm_measured_product(tunemul_shape shape, int64_t batch);
