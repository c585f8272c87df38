// A profile's time limit, and its caller's wish to stop.
#pragma once

#include "base/clock.h"
#include "base/status.h"

typedef struct tm_watch {
    double start, end;
    bool (*progress)(void *user, double fraction_done); // may be NULL
    void *user;
} tm_watch;

static inline tunemul_status tm_watch_go_on(const tm_watch *watch) {
    const double done = (tm_now() - watch->start) / (watch->end - watch->start);
    if (!watch->progress || watch->progress(watch->user, done < 1 ? done : 1)) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_INTERRUPTED, "profiling was interrupted");
}
