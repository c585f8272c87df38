#include "backends/run.h"

#include "base/clock.h"
#include "base/openmp.h"

struct tunemul_run {
    const tm_strategy *strategy;
    const tm_threads *threads;
    double *stage_seconds; // NULL unless the run is timed
    bool ran_absent_stage;
};

void tm_parallel_for(const tm_threads *threads, int workers, tunemul_task task, void *argument) {
    if (workers == 1) {
        task(argument, 0, 1);
    } else if (threads->parallel_for) {
        threads->parallel_for(threads->user, workers, task, argument);
    } else {
        // libgomp ends the threads that a smaller team leaves out, so the team keeps its size.
        tm_openmp_for(workers > threads->team ? workers : threads->team, workers, task, argument);
    }
}

const tm_threads *tm_run_threads(const tunemul_run *run) { return run->threads; }
bool tm_run_is_timed(const tunemul_run *run) { return run->stage_seconds != NULL; }

void tm_run_stage_on(tunemul_run *run, tunemul_stage stage, int workers, tunemul_task task,
                     void *argument) {
    if ((unsigned)stage >= TUNEMUL_STAGES || run->strategy->stages[stage].mode == TUNEMUL_ABSENT) {
        run->ran_absent_stage = true;
        return;
    }
    if (run->strategy->stages[stage].mode == TUNEMUL_SERIAL) workers = 1;
    const double start = run->stage_seconds ? tm_now() : 0;
    tm_parallel_for(run->threads, workers, task, argument);
    if (run->stage_seconds) run->stage_seconds[stage] += tm_now() - start;
}

void tunemul_run_stage(tunemul_run *run, tunemul_stage stage, tunemul_task task, void *argument) {
    tm_run_stage_on(run, stage, run->strategy->threads, task, argument);
}

tunemul_status tm_run(const tm_strategy *strategy, const tunemul_product *product,
                      const tm_threads *threads, void *workspace, double *stage_seconds) {
    double seconds[TUNEMUL_STAGES] = {0};
    tunemul_run run = {strategy, threads, stage_seconds ? seconds : NULL, false};
    const double start = stage_seconds ? tm_now() : 0;
    const tunemul_status status =
        strategy->run(strategy->user, product, strategy->threads, workspace, &run);
    if (stage_seconds) {
        // Time spent outside any stage counts as computing, so that no strategy looks free.
        seconds[TUNEMUL_COMPUTE] =
            tm_now() - start - seconds[TUNEMUL_PREPARE] - seconds[TUNEMUL_FINISH];
        for (int stage = 0; stage < TUNEMUL_STAGES; stage++) stage_seconds[stage] += seconds[stage];
    }
    if (strategy->device) return status; // it has named the cause
    if (status != TUNEMUL_OK)
        return TM_FAIL(TUNEMUL_FAILED, "strategy %s failed with status %d", strategy->name, status);
    if (run.ran_absent_stage)
        return TM_FAIL(TUNEMUL_FAILED, "strategy %s ran a stage that it declared absent",
                       strategy->name);
    return TUNEMUL_OK;
}
