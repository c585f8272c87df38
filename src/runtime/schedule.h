// A schedule is a list of phases, with a barrier after each. A phase holds jobs that do not depend
// on each other. Work is added in an order in which it would be right to run it, with the memory
// that it reads and writes, and goes into the earliest phase that gives the same result.
//
// Adding never fails by itself: tm_schedule_finish says if memory ran out on the way.
#pragma once

#include "base/status.h"
#include "runtime/worker.h"

typedef struct tm_schedule tm_schedule;

// Some memory of the caller's, or of a buffer, which gets its place in the workspace later.
typedef struct tm_address {
    struct tm_buffer *buffer; // NULL for the caller's memory
    uintptr_t offset;
} tm_address;

static inline tm_address tm_address_of(const void *memory) {
    return (tm_address){NULL, (uintptr_t)memory};
}

static inline tm_address tm_address_plus(tm_address address, int64_t bytes) {
    return (tm_address){address.buffer, address.offset + (uintptr_t)bytes};
}

typedef struct tm_span {
    tm_address at;
    int64_t bytes; // 0 for an operand that is left out
} tm_span;

static inline bool tm_spans_overlap(tm_span a, tm_span b) {
    return a.at.buffer == b.at.buffer && a.at.offset < b.at.offset + (uintptr_t)b.bytes &&
           b.at.offset < a.at.offset + (uintptr_t)a.bytes && a.bytes > 0 && b.bytes > 0;
}

enum { TM_READS = false, TM_WRITES = true, TM_MOST_ACCESSES = 10 };

typedef struct tm_access {
    size_t field; // the offset, in the job's state, of the pointer that is set to the span
    tm_span span;
    bool writes;
} tm_access;

typedef struct tm_job {
    const char *name; // is copied, as is the state
    tm_job_function *run;
    const void *state;
    size_t state_bytes;
    int workers;                       // no others are called
    int64_t scratch_bytes, held_bytes; // for each of them
    tm_access accesses[TM_MOST_ACCESSES];
    // May be NULL. A worker that has nothing to do in the phase before calls it to prefetch.
    tm_job_function *prefetch;
} tm_job;

// NULL if there is no memory.
tm_schedule *tm_schedule_new(int workers);
void tm_schedule_free(tm_schedule *schedule);
int tm_schedule_workers(const tm_schedule *schedule);

// A zeroed or copied item that lasts as long as the schedule. NULL if there is no memory.
void *tm_schedule_keep(tm_schedule *schedule, const void *item, size_t bytes);

// It has memory only from the first phase that uses it to the last.
tm_span tm_schedule_buffer(tm_schedule *schedule, int64_t bytes);

void tm_schedule_add(tm_schedule *schedule, const tm_job *job);

// A phase that someone else runs. It may touch any memory but the buffers, so nothing moves past
// it.
void tm_schedule_add_foreign(tm_schedule *schedule, const char *name, void *work);

// Nothing can be added afterwards.
tunemul_status tm_schedule_finish(tm_schedule *schedule, int64_t *workspace_bytes);

typedef struct tm_scheduled_phase tm_scheduled_phase;

// In order, from NULL and back to NULL.
const tm_scheduled_phase *tm_schedule_next(const tm_schedule *schedule,
                                           const tm_scheduled_phase *phase);

// NULL unless the phase is someone else's.
void *tm_phase_foreign_work(const tm_scheduled_phase *phase);

// Its jobs' names, cut short if they do not fit.
void tm_phase_describe(const tm_scheduled_phase *phase, char *text, size_t size);

// Before each run. The workspace is aligned to a cache line, and may differ from the last run's.
// `nodes` is NULL, or has room for each worker to note its NUMA node.
void tm_schedule_start(tm_schedule *schedule, void *workspace, _Atomic uint8_t *nodes);

// Every thread calls it, however many there are, once all have finished the phase before.
void tm_phase_run(const tm_scheduled_phase *phase, int thread, int threads);
