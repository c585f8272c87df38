// All that we ask of OpenMP. The plug-in, which has no threads of its own, does without.
#pragma once

#include "tunemul.h"

// Runs the task for every worker, on a team of this many threads.
void tm_openmp_for(int team, int workers, tunemul_task task, void *argument);

// Stops idle threads from spinning. The next team may have to start them anew.
void tm_openmp_rest(void);

// Calls `visit` for each processor that OMP_PLACES or OMP_PROC_BIND lets the runtime use.
void tm_openmp_processors(void (*visit)(void *user, int processor), void *user);
