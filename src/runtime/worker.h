// What a job is given to run with. A job cannot fail, allocate or wait for another worker.
#pragma once

#include "runtime/queue.h"

// Between one worker's memory and the next's. Without it, a core's hardware prefetching runs on
// into lines that another is writing, which costs a small batch up to 30%.
enum { TM_WORKER_GAP = 4096 };

// Memory in which a worker keeps its last quantized activations, for the jobs of one phase.
typedef struct tm_held {
    char *data;
    // What is there. `format` is NULL for nothing.
    const void *format;
    int64_t source, group;
} tm_held;

typedef struct tm_worker {
    int index;
    tm_task_range *ranges;        // the job's own, one for each worker
    const _Atomic uint8_t *nodes; // as in tm_task_cursor
    char *scratch;                // this worker's own, aligned to a cache line
    tm_held *held;
} tm_worker;

typedef void tm_job_function(const void *state, const tm_worker *worker);

// For a job that was planned for so many workers, of which this is one.
static inline tm_task_cursor tm_worker_tasks(const tm_worker *worker, int workers, int64_t tasks) {
    return (tm_task_cursor){.ranges = worker->ranges,
                            .workers = workers,
                            .worker = worker->index,
                            .tasks = tasks,
                            .nodes = worker->nodes};
}
