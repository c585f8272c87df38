// The inside of a schedule, for the files that build and run one.
#pragma once

#include "base/arena.h"
#include "runtime/schedule.h"

enum { TM_MOST_JOBS = 8 }; // in a phase

typedef struct tm_chain tm_chain;

typedef struct tm_buffer {
    struct tm_buffer *next;
    int64_t bytes, offset;
    int first_phase, last_phase; // -1 before it is used
    // While only one chain uses it, each token for a slab of its own, one slab for each worker is
    // enough. It then lies in the workers' scratch memory, and stays in their caches.
    tm_chain *chain;
    int64_t slab_bytes;
} tm_buffer;

// Memory that a phase reads or writes.
typedef struct tm_hazard {
    struct tm_hazard *next;
    tm_span span;
    bool writes;
    tm_chain *chain; // NULL for any other job
    int64_t token_stride,
        token_bytes; // in a chain, from one token's part to the next, and its size
} tm_hazard;

// A pointer that follows its buffer when the workspace moves.
typedef struct tm_binding {
    struct tm_binding *next;
    void *pointer;
    tm_address address;
} tm_binding;

typedef struct tm_placed_job {
    const char *name; // NULL for a chain, which has its steps' names
    tm_job_function *run;
    void *state;
    int workers;
    tm_job_function *prefetch;
} tm_placed_job;

struct tm_scheduled_phase {
    const tm_schedule *schedule;
    tm_scheduled_phase *previous, *next;
    int index;
    void *foreign_work;
    tm_placed_job jobs[TM_MOST_JOBS];
    int job_count;
    tm_hazard *hazards; // until the schedule is finished
    // Phases use two sets of task ranges in turn, and each clears the set of the next.
    int bank, next_job_count;
};

struct tm_schedule {
    int workers;
    bool is_out_of_memory;
    tm_arena memory, hazard_memory;
    tm_scheduled_phase *first, *last;
    tm_buffer *buffers;
    size_t buffer_count;
    tm_binding *bindings;
    int64_t scratch_bytes, held_bytes; // for each worker
    // The workspace holds the task ranges, each worker's scratch and held memory, and the buffers.
    char *workspace;
    _Atomic uint8_t *nodes;
};

static inline bool tm_hazards_conflict(const tm_hazard *a, const tm_hazard *b) {
    return (a->writes || b->writes) && tm_spans_overlap(a->span, b->span);
}

// The last phase that work with these hazards cannot pass, or NULL if it can pass them all.
tm_scheduled_phase *tm_schedule_obstacle(const tm_schedule *schedule, const tm_hazard *hazards,
                                         size_t count);

// The first phase after that one with room for a job, which is new if need be. NULL without memory.
tm_scheduled_phase *tm_schedule_phase_after(tm_schedule *schedule, tm_scheduled_phase *obstacle);

// Notes that the phase touches the hazard's memory through `pointer`.
void tm_phase_touch(tm_schedule *schedule, tm_scheduled_phase *phase, const tm_hazard *hazard,
                    void *pointer);

static inline int64_t tm_schedule_range_bytes(const tm_schedule *schedule) {
    return 2 * TM_MOST_JOBS * (int64_t)sizeof(tm_task_range) * schedule->workers;
}
