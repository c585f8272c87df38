// The store's choices for each thread count that the host uses. They last as long as the process.
#pragma once

#include "tune/tuner.h"

// 0 threads for the machine's usual count. NULL, with the last error set, on failure.
const tm_tuner *tuner_for(int threads);
