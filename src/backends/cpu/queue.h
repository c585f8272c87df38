// Shares numbered tasks among workers. Each owns a fixed range, so that it reads the same weights
// on every call, and then helps with the others', so that a slow core holds no one up.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "base/size.h"

typedef struct tm_task_range {
    _Alignas(TM_CACHE_LINE) _Atomic int64_t next;
    int64_t end;
} tm_task_range;

typedef struct tm_task_cursor {
    tm_task_range *ranges;
    int workers, worker;
    int finished; // ranges found empty, counting from the worker's own
} tm_task_cursor;

static inline void tm_tasks_split(tm_task_range *ranges, int workers, int64_t tasks) {
    for (int worker = 0; worker < workers; worker++) {
        atomic_init(&ranges[worker].next, tasks * worker / workers);
        ranges[worker].end = tasks * (worker + 1) / workers;
    }
}

static inline bool tm_tasks_take(tm_task_cursor *cursor, int64_t *task) {
    for (; cursor->finished < cursor->workers; cursor->finished++) {
        tm_task_range *range =
            &cursor->ranges[(cursor->worker + cursor->finished) % cursor->workers];
        // Looking first keeps the cache line shared once the range is empty.
        if (atomic_load_explicit(&range->next, memory_order_relaxed) >= range->end) continue;
        *task = atomic_fetch_add_explicit(&range->next, 1, memory_order_relaxed);
        if (*task < range->end) return true;
    }
    return false;
}
