// Noticing other work on the machine, beside which fewer threads win in every round alike.
#pragma once

#include "backends/run.h"

// Keeps the team busy for a moment, and returns how many threads' worth of that time it lost to
// other programs or to a hypervisor. One neighbour on a machine with no idle core takes about half.
double tm_threads_lost(const tm_threads *threads);
