// The plug-in's phases run on its host's threads, so it links no OpenMP runtime.
#include "base/openmp.h"

void tm_openmp_for(int team, int workers, tunemul_task task, void *argument) {
    (void)team;
    for (int worker = 0; worker < workers; worker++) task(argument, worker, workers);
}

// The host gives the thread count, so processors that only its runtime knows of do not matter.
void tm_openmp_processors(void (*visit)(void *user, int processor), void *user) {
    (void)visit, (void)user;
}
