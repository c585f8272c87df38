// The processor, as far as this process may use it.
#pragma once

#include <hwloc.h>

#include "machine/isa.h"

enum { TM_MAX_THREADS = 1024, TM_MAX_THREAD_COUNTS = 5 };

typedef struct tm_topology {
    char cpu[128];
    int hardware_threads, cores;
    int fast_cores; // all but those of the weakest kind, if there are several kinds
    int numa_nodes;
    int64_t cache_bytes; // the last level's total; 0 if unknown
    double quota;        // CPUs' worth of time; 0 for no limit
} tm_topology;

typedef struct tm_machine {
    tm_topology topology;
    tm_isa isa;
    // Worth measuring, without repeats. The first is the untuned choice.
    int thread_counts[TM_MAX_THREAD_COUNTS];
    int thread_count_total;
} tm_machine;

// `threads` is a ceiling, or 0; `isa_ceiling` may be NULL.
tunemul_status tm_machine_detect(int64_t threads, const char *isa_ceiling, tm_machine *machine);

// Shows `visit` this machine, and the processors of it that this process may use.
typedef tunemul_status (*tm_hardware_visitor)(hwloc_topology_t hardware,
                                              hwloc_const_cpuset_t allowed, void *user);
tunemul_status tm_hardware_visit(tm_hardware_visitor visit, void *user);

// The two halves of detection, apart so that other machines can be tested.
void tm_topology_read(hwloc_topology_t hardware, hwloc_const_cpuset_t allowed,
                      tm_topology *topology);
void tm_machine_choose_threads(tm_machine *machine, int threads);

static inline int tm_machine_threads(const tm_machine *machine) {
    return machine->thread_counts[0];
}
