#include "runtime/queue.h"

// Heuristic: neighbours tend to share a cache, and a few workers spread over the rest even out
// cores of different kinds. Looking at every range would take longer than a small job.
enum { NEAR_VISITS = 8, FAR_VISITS = 8 };

static int64_t first_task(const tm_task_cursor *cursor, int worker) {
    if (worker == cursor->workers) return cursor->tasks;
    if (cursor->first_task) return cursor->first_task(cursor->user, worker);
    return cursor->tasks * worker / cursor->workers;
}

static bool enter(tm_task_cursor *cursor, int owner) {
    cursor->range = &cursor->ranges[owner];
    cursor->first = first_task(cursor, owner);
    cursor->size = first_task(cursor, owner + 1) - cursor->first;
    return true;
}

static bool shares_node(const tm_task_cursor *cursor, int other) {
    return !cursor->nodes ||
           atomic_load_explicit(&cursor->nodes[other], memory_order_relaxed) ==
               atomic_load_explicit(&cursor->nodes[cursor->worker], memory_order_relaxed);
}

bool tm_tasks_visit(tm_task_cursor *cursor) {
    const int workers = cursor->workers;
    if (!cursor->range) return enter(cursor, cursor->worker);
    while (cursor->near_visits < NEAR_VISITS && cursor->distance < workers - 1) {
        const int turn = ++cursor->distance, away = turn % 2 ? (turn + 1) / 2 : -turn / 2;
        const int other = (cursor->worker + workers + away) % workers;
        if (!shares_node(cursor, other)) continue;
        cursor->near_visits++;
        return enter(cursor, other);
    }
    if (cursor->near_visits == workers - 1 || cursor->far_visits == FAR_VISITS - 1) return false;
    return enter(cursor, (cursor->worker + ++cursor->far_visits * workers / FAR_VISITS) % workers);
}
