#include "profiler/probes/processor.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/size.h"

static int64_t frequency_of(hwloc_topology_t hardware, int kind) {
    unsigned count = 0;
    struct hwloc_info_s *infos = NULL;
    hwloc_cpukinds_get_info(hardware, (unsigned)kind, NULL, NULL, &count, &infos, 0);
    for (unsigned i = 0; i < count; i++)
        if (strcmp(infos[i].name, "FrequencyMaxMHz") == 0)
            return tm_max(TM_UNKNOWN, strtoll(infos[i].value, NULL, 10));
    return TM_UNKNOWN;
}

// hwloc numbers the kinds from the weakest. One that it does not know counts as that.
static tm_core_kind count_kind(hwloc_topology_t hardware, hwloc_const_cpuset_t allowed, int kind,
                               int kinds) {
    tm_core_kind counted = {.max_mhz = frequency_of(hardware, kind)};
    TM_SET_TEXT(counted.name, kinds == 1 ? "uniform" : kind > 0 ? "performance" : "efficiency");
    hwloc_obj_t thread = NULL, previous_core = NULL;
    while ((thread = hwloc_get_next_obj_inside_cpuset_by_type(hardware, allowed, HWLOC_OBJ_PU,
                                                              thread))) {
        if (tm_max(0, hwloc_cpukinds_get_by_cpuset(hardware, thread->cpuset, 0)) != kind) continue;
        hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(hardware, HWLOC_OBJ_CORE, thread);
        counted.hardware_threads++;
        counted.cores += !core || core != previous_core;
        previous_core = core;
    }
    return counted;
}

static tunemul_status list_kinds(hwloc_topology_t hardware, hwloc_const_cpuset_t allowed,
                                 tm_profile_cpu *cpu) {
    const int kinds = (int)tm_max(1, hwloc_cpukinds_get_nr(hardware, 0));
    for (int kind = kinds - 1; kind >= 0; kind--) {
        const tm_core_kind counted = count_kind(hardware, allowed, kind, kinds);
        if (counted.cores == 0) continue;
        tm_core_kind *list = tm_grow(cpu->core_kinds, cpu->core_kind_count, sizeof *list);
        if (!list) return TM_OUT_OF_MEMORY();
        cpu->core_kinds = list;
        list[cpu->core_kind_count++] = counted;
    }
    return TUNEMUL_OK;
}

static tunemul_status count_cache(hwloc_obj_t cache, tm_profile_cpu *cpu) {
    tm_cache seen = {.bytes = (int64_t)cache->attr->cache.size, .count = 1};
    snprintf(seen.name, sizeof seen.name, "L%u%s", cache->attr->cache.depth,
             cache->attr->cache.type == HWLOC_OBJ_CACHE_DATA ? "d" : "");
    if (seen.bytes == 0) seen.bytes = TM_UNKNOWN;
    for (size_t i = 0; i < cpu->cache_count; i++) {
        if (cpu->caches[i].bytes != seen.bytes || strcmp(cpu->caches[i].name, seen.name) != 0)
            continue;
        cpu->caches[i].count++;
        return TUNEMUL_OK;
    }
    tm_cache *list = tm_grow(cpu->caches, cpu->cache_count, sizeof *list);
    if (!list) return TM_OUT_OF_MEMORY();
    cpu->caches = list;
    list[cpu->cache_count++] = seen;
    return TUNEMUL_OK;
}

static tunemul_status list_numa_nodes(hwloc_topology_t hardware, hwloc_const_cpuset_t allowed,
                                      tm_profile_cpu *cpu) {
    hwloc_obj_t node = NULL;
    while ((node = hwloc_get_next_obj_by_type(hardware, HWLOC_OBJ_NUMANODE, node))) {
        tm_numa_node *list = tm_grow(cpu->numa_nodes, cpu->numa_node_count, sizeof *list);
        if (!list) return TM_OUT_OF_MEMORY();
        cpu->numa_nodes = list;
        const int64_t bytes = (int64_t)node->attr->numanode.local_memory;
        tm_numa_node *added = &list[cpu->numa_node_count++];
        *added = (tm_numa_node){node->os_index, 0, bytes > 0 ? bytes : TM_UNKNOWN};
        for (int thread = hwloc_bitmap_first(node->cpuset); thread >= 0;
             thread = hwloc_bitmap_next(node->cpuset, thread))
            added->hardware_threads += hwloc_bitmap_isset(allowed, (unsigned)thread);
    }
    return TUNEMUL_OK;
}

tunemul_status tm_list_cpu_parts(hwloc_topology_t hardware, hwloc_const_cpuset_t allowed,
                                 void *cpu) {
    TM_TRY(list_kinds(hardware, allowed, cpu));
    for (hwloc_obj_type_t level = HWLOC_OBJ_L1CACHE; level <= HWLOC_OBJ_L5CACHE; level++) {
        hwloc_obj_t cache = NULL;
        while (
            (cache = hwloc_get_next_obj_covering_cpuset_by_type(hardware, allowed, level, cache)))
            TM_TRY(count_cache(cache, cpu));
    }
    return list_numa_nodes(hardware, allowed, cpu);
}

tunemul_status tm_probe_cpu(const tm_machine *machine, tm_profile_cpu *cpu) {
    const tm_topology *topology = &machine->topology;
    TM_SET_TEXT(cpu->name, topology->cpu);
    TM_SET_TEXT(cpu->isa, tm_isa_name(machine->isa));
    cpu->cores = topology->cores;
    cpu->hardware_threads = topology->hardware_threads;
    char quota[TM_NAME_BYTES] = "";
    if (topology->quota > 0)
        snprintf(quota, sizeof quota, ", limited to %.0f%% of one", 100 * topology->quota);
    snprintf(cpu->description, sizeof cpu->description, "%d core%s, %d hardware thread%s%s, %s",
             topology->cores, topology->cores == 1 ? "" : "s", topology->hardware_threads,
             topology->hardware_threads == 1 ? "" : "s", quota, cpu->isa);
    return tm_hardware_visit(tm_list_cpu_parts, cpu);
}
