// Sharing a time limit among many cases: each is cut to a short turn, and the timer interleaves
// them.
#pragma once

#include "profiler/engines/engine.h"
#include "profiler/watch.h"

// Leaves each case with a rate or a reason. Fails only if interrupted or out of memory.
tunemul_status tm_measure_cases(tm_case *cases, size_t count, int64_t passes, double end,
                                const tm_watch *watch);
