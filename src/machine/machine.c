#include "machine/machine.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/openmp.h"
#include "base/size.h"
#include "base/text.h"
#include "machine/cgroup.h"
#include "machine/features.h"

// Virtual machines give one name to several generations, so the model's numbers are added.
static void name_cpu(hwloc_topology_t hardware, char *name, size_t size) {
    hwloc_obj_t package = hwloc_get_obj_by_type(hardware, HWLOC_OBJ_PACKAGE, 0);
    if (!package) package = hwloc_get_root_obj(hardware);
    const char *model = hwloc_obj_get_info_by_name(package, "CPUModel");
    const char *family = hwloc_obj_get_info_by_name(package, "CPUFamilyNumber");
    const char *number = hwloc_obj_get_info_by_name(package, "CPUModelNumber");
    // On Windows hwloc names it only if it may move our thread to each processor.
    tm_cpu_name asked;
    if (!model && hwloc_topology_is_thissystem(hardware) && tm_cpu_ask_name(&asked))
        model = asked.model, family = asked.family, number = asked.number;
    if (!family) family = hwloc_obj_get_info_by_name(package, "CPUImplementer");
    if (!number) number = hwloc_obj_get_info_by_name(package, "CPUPart");
    if (!model) model = "unnamed CPU";
    if (family && number)
        snprintf(name, size, "%.80s (family %.12s, model %.12s)", model, family, number);
    else snprintf(name, size, "%s", model);
    tm_keep_printable(name);
}

static int64_t last_cache_bytes(hwloc_topology_t hardware, hwloc_const_cpuset_t allowed) {
    static const hwloc_obj_type_t levels[] = {HWLOC_OBJ_L4CACHE, HWLOC_OBJ_L3CACHE,
                                              HWLOC_OBJ_L2CACHE};
    int64_t bytes = 0;
    for (size_t i = 0; i < TM_COUNT(levels) && bytes == 0; i++) {
        hwloc_obj_t cache = NULL;
        while ((cache = hwloc_get_next_obj_covering_cpuset_by_type(hardware, allowed, levels[i],
                                                                   cache)))
            bytes += (int64_t)cache->attr->cache.size;
    }
    return bytes;
}

void tm_topology_read(hwloc_topology_t hardware, hwloc_const_cpuset_t allowed,
                      tm_topology *topology) {
    *topology = (tm_topology){.cache_bytes = last_cache_bytes(hardware, allowed)};
    topology->numa_nodes = hwloc_get_nbobjs_by_type(hardware, HWLOC_OBJ_NUMANODE);
    name_cpu(hardware, topology->cpu, sizeof topology->cpu);
    hwloc_obj_t thread = NULL, previous_core = NULL;
    while ((thread = hwloc_get_next_obj_inside_cpuset_by_type(hardware, allowed, HWLOC_OBJ_PU,
                                                              thread))) {
        hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(hardware, HWLOC_OBJ_CORE, thread);
        topology->hardware_threads++;
        if (core && core == previous_core) continue;
        previous_core = core;
        topology->cores++;
        // hwloc numbers the kinds from the weakest.
        topology->fast_cores += hwloc_cpukinds_get_by_cpuset(hardware, thread->cpuset, 0) > 0;
    }
    if (topology->cores == 0) topology->cores = topology->hardware_threads = 1;
    if (topology->fast_cores == 0) topology->fast_cores = topology->cores;
}

void tm_machine_choose_threads(tm_machine *machine, int threads) {
    const tm_topology *topology = &machine->topology;
    int64_t most = tm_min(topology->hardware_threads, TM_MAX_THREADS);
    // Rounded down: a thread beyond the quota gets the whole process paused.
    if (topology->quota > 0) most = tm_clamp((int64_t)floor(topology->quota), 1, most);
    if (threads > 0) most = threads;
    const int64_t usual = threads > 0 ? threads : tm_min(topology->cores, most);
    const int64_t counts[TM_MAX_THREAD_COUNTS] = {usual, threads > 0 ? topology->cores : most,
                                                  topology->fast_cores, (usual + 1) / 2, 1};
    machine->thread_count_total = 0;
    for (int i = 0; i < TM_MAX_THREAD_COUNTS; i++) {
        const int count = (int)tm_min(counts[i], most);
        bool repeated = false;
        for (int j = 0; j < machine->thread_count_total; j++)
            repeated |= machine->thread_counts[j] == count;
        if (!repeated) machine->thread_counts[machine->thread_count_total++] = count;
    }
}

static void allow(void *allowed, int processor) { hwloc_bitmap_set(allowed, (unsigned)processor); }

tunemul_status tm_hardware_visit(tm_hardware_visitor visit, void *user) {
    hwloc_topology_t hardware;
    if (hwloc_topology_init(&hardware) != 0) return TM_OUT_OF_MEMORY();
    hwloc_topology_set_flags(hardware, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
    hwloc_cpuset_t allowed = hwloc_bitmap_alloc();
    const bool loaded = allowed && hwloc_topology_load(hardware) == 0;
    tunemul_status status = TUNEMUL_OK;
    if (loaded) {
        if (hwloc_get_cpubind(hardware, allowed, HWLOC_CPUBIND_PROCESS) != 0)
            hwloc_bitmap_fill(allowed);
        // Under OMP_PROC_BIND the runtime has already pinned this thread to its first place.
        tm_openmp_processors(allow, allowed);
        status = visit(hardware, allowed, user);
    }
    hwloc_bitmap_free(allowed);
    hwloc_topology_destroy(hardware);
    return loaded ? status : TM_FAIL(TUNEMUL_FAILED, "hwloc cannot read the CPU's topology");
}

static tunemul_status read_topology(hwloc_topology_t hardware, hwloc_const_cpuset_t allowed,
                                    void *user) {
    tm_topology *topology = user;
    tm_topology_read(hardware, allowed, topology);
    topology->quota = tm_cgroup_cpu_quota("");
    return TUNEMUL_OK;
}

tunemul_status tm_machine_detect(int64_t threads, const char *isa_ceiling, tm_machine *machine) {
    if (threads < 0 || threads > TM_MAX_THREADS)
        return TM_FAIL(TUNEMUL_INVALID, "%" PRId64 " threads: the limit is %d", threads,
                       TM_MAX_THREADS);
    TM_TRY(tm_isa_detect(isa_ceiling, &machine->isa));
    TM_TRY(tm_hardware_visit(read_topology, &machine->topology));
    tm_machine_choose_threads(machine, (int)threads);
    return TUNEMUL_OK;
}
