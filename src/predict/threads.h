// How a CPU's speed goes with its threads: in generation, or in a prompt if `batched`.
#pragma once

#include "predict/rates.h"

// The speed on so many threads over that on the rates' own. Beyond the counts that were measured it
// gains nothing.
double tm_thread_gain(tm_rates rates, int64_t threads, bool batched);

// The fewest threads that are about as fast as any count that was measured.
int64_t tm_best_threads(tm_rates rates, bool batched);
int64_t tm_most_threads(tm_rates rates);

// Whether other counts were measured at all. If not, speed is taken to follow the count.
bool tm_compares_threads(tm_rates rates);

// In bytes a second; 0 if unknown.
double tm_read_bandwidth(const tm_profile_memory *memory, int64_t threads);
