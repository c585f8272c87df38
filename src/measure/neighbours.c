#include "measure/neighbours.h"

#include "base/clock.h"

// Seconds. The first is several of a scheduler's slices, and the second more than an interrupt.
static const double watch_length = 0.05, shortest_absence = 5e-4;

static void watch_clock(void *argument, int worker, int workers) {
    (void)workers;
    double lost = 0, before = tm_now();
    for (const double end = before + watch_length; before < end;) {
        const double now = tm_now();
        if (now - before > shortest_absence) lost += now - before;
        before = now;
    }
    ((double *)argument)[worker] = lost;
}

double tm_threads_lost(const tm_threads *threads) {
    double lost[TM_MAX_THREADS], sum = 0;
    tm_parallel_for(threads, threads->team, watch_clock, lost);
    for (int worker = 0; worker < threads->team; worker++) sum += lost[worker];
    return sum / watch_length;
}
