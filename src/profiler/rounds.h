// Sharing a time limit among many cases: each is cut to a short turn, and the timer interleaves
// them.
#pragma once

#include "profiler/profile.h"
#include "profiler/watch.h"
#include "profiler/work.h"

// Which cases are given up last if time is short. Optional ones get what the others leave.
typedef enum tm_priority { TM_ESSENTIAL, TM_USEFUL, TM_OPTIONAL } tm_priority;

typedef struct tm_case {
    tm_probe_engine *engine;
    tm_work work; // it is cut if a turn would take too long
    tm_priority priority;
    size_t device; // the caller's own
    tm_rate rate;  // the result; a case that starts as missing is left out
} tm_case;

// Leaves each case with a rate or a reason. Fails only if interrupted or out of memory.
tunemul_status tm_measure_cases(tm_case *cases, size_t count, int64_t passes, double end,
                                const tm_watch *watch);
