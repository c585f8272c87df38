// Shares numbered tasks among workers. Each owns a fixed range, so that it reads the same weights
// on every call. It then helps with the others', so that a slow core holds no one up: nearest
// first, as those tend to share its memory, and from the far end, which leaves the owner its usual
// rows.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "base/size.h"

typedef struct tm_task_range {
    _Alignas(TM_CACHE_LINE) _Atomic int64_t unclaimed; // 0 or less once every task is taken
    _Atomic int64_t end;                               // moves down as helpers take tasks
    int64_t first;
} tm_task_range;

// Starts as zeros, but for the first three.
typedef struct tm_task_cursor {
    tm_task_range *ranges;
    int workers, worker;
    int finished;  // ranges found empty, of which the worker's own is the first
    int64_t taken; // from its own
} tm_task_cursor;

static inline void tm_tasks_split(tm_task_range *ranges, int workers, int64_t tasks) {
    for (int worker = 0; worker < workers; worker++) {
        const int64_t first = tasks * worker / workers, end = tasks * (worker + 1) / workers;
        ranges[worker].first = first;
        atomic_init(&ranges[worker].unclaimed, end - first);
        atomic_init(&ranges[worker].end, end);
    }
}

static inline bool tm_tasks_remain(tm_task_range *range) {
    return atomic_load_explicit(&range->unclaimed, memory_order_relaxed) > 0;
}

static inline bool tm_tasks_take(tm_task_cursor *cursor, int64_t *task) {
    for (; cursor->finished < cursor->workers; cursor->finished++) {
        const int away = cursor->finished % 2 ? (cursor->finished + 1) / 2 : -cursor->finished / 2;
        tm_task_range *range =
            &cursor->ranges[(cursor->worker + cursor->workers + away) % cursor->workers];
        // Looking first keeps the cache line shared once the range is empty.
        if (!tm_tasks_remain(range) ||
            atomic_fetch_sub_explicit(&range->unclaimed, 1, memory_order_relaxed) <= 0)
            continue;
        *task = away == 0 ? range->first + cursor->taken++
                          : atomic_fetch_sub_explicit(&range->end, 1, memory_order_relaxed) - 1;
        return true;
    }
    return false;
}

// Whether the task after the one just taken is likely to be this worker's next. Prefetching any
// other would waste the memory's time.
static inline bool tm_tasks_continue(const tm_task_cursor *cursor) {
    return cursor->finished == 0 && tm_tasks_remain(&cursor->ranges[cursor->worker]);
}
