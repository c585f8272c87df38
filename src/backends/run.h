// Running a strategy: its stages, their threads and their clocks.
#pragma once

#include "backends/backend.h"

typedef struct tm_threads {
    tunemul_parallel_for parallel_for; // NULL for OpenMP
    void *user;
    int team; // OpenMP's usual team size
} tm_threads;

void tm_parallel_for(const tm_threads *threads, int workers, tunemul_task task, void *argument);

// Adds each stage's time to `stage_seconds`, unless that is NULL.
tunemul_status tm_run(const tm_strategy *strategy, const tunemul_product *product,
                      const tm_threads *threads, void *workspace, double *stage_seconds);

const tm_threads *tm_run_threads(const tunemul_run *run);
bool tm_run_is_timed(const tunemul_run *run);

// tunemul_run_stage on fewer workers, for work too small to share among all.
void tm_run_stage_on(tunemul_run *run, tunemul_stage stage, int workers, tunemul_task task,
                     void *argument);
