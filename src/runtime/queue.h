// Shares numbered tasks among workers. Each owns a fixed range, so that it reads the same weights
// on every call. It then helps a few others, so that a slow core holds no one up. It takes their
// tasks from the far end, which leaves the owner its usual rows.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "base/size.h"

// One for each worker. All zeros before a job starts, so nobody has to know its tasks beforehand.
typedef struct tm_task_range {
    _Alignas(TM_CACHE_LINE) _Atomic int64_t claimed; // by anyone; may pass the range's size
    _Atomic int64_t stolen;                          // by helpers
} tm_task_range;

// One worker's way through a job's tasks.
typedef struct tm_task_cursor {
    tm_task_range *ranges;
    int workers, worker;
    int64_t tasks;
    // For tasks of unequal cost: where a worker's range begins. NULL gives each as many.
    int64_t (*first_task)(const void *user, int worker);
    const void *user;
    const _Atomic uint8_t *nodes; // each worker's NUMA node; may be NULL

    // The rest starts as zeros.
    tm_task_range *range; // the one being worked on
    int64_t first, size, taken;
    int distance, near_visits, far_visits;
} tm_task_cursor;

// Moves on to the next range that this worker visits. False if there is none.
bool tm_tasks_visit(tm_task_cursor *cursor);

static inline bool tm_tasks_remain(const tm_task_cursor *cursor) {
    return cursor->range &&
           atomic_load_explicit(&cursor->range->claimed, memory_order_relaxed) < cursor->size;
}

static inline bool tm_tasks_are_own(const tm_task_cursor *cursor) {
    return cursor->range == cursor->ranges + cursor->worker;
}

static inline bool tm_tasks_take(tm_task_cursor *cursor, int64_t *task) {
    do {
        tm_task_range *range = cursor->range;
        // Looking first keeps the cache line shared once the range is empty.
        if (!tm_tasks_remain(cursor) ||
            atomic_fetch_add_explicit(&range->claimed, 1, memory_order_relaxed) >= cursor->size)
            continue;
        *task = cursor->first +
                (tm_tasks_are_own(cursor)
                     ? cursor->taken++
                     : cursor->size - 1 -
                           atomic_fetch_add_explicit(&range->stolen, 1, memory_order_relaxed));
        return true;
    } while (tm_tasks_visit(cursor));
    return false;
}

// Whether the task after the one just taken is likely to be this worker's next. Prefetching any
// other would waste the memory's time.
static inline bool tm_tasks_continue(const tm_task_cursor *cursor) {
    return tm_tasks_are_own(cursor) && tm_tasks_remain(cursor);
}
