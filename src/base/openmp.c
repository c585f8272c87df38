#include "base/openmp.h"

#include <omp.h>

enum { LARGEST_PLACE = 1024 };

void tm_openmp_for(int team, int workers, tunemul_task task, void *argument) {
#pragma omp parallel num_threads(team)
    for (int worker = omp_get_thread_num(); worker < workers; worker += omp_get_num_threads())
        task(argument, worker, workers);
}

void tm_openmp_rest(void) { omp_pause_resource_all(omp_pause_soft); }

void tm_openmp_processors(void (*visit)(void *user, int processor), void *user) {
    int processors[LARGEST_PLACE];
    for (int place = 0; place < omp_get_num_places(); place++) {
        const int count = omp_get_place_num_procs(place);
        if (count > LARGEST_PLACE) continue;
        omp_get_place_proc_ids(place, processors);
        for (int i = 0; i < count; i++) visit(user, processors[i]);
    }
}
