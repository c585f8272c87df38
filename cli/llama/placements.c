#include "cli/llama/placements.h"

#include <stdio.h>
#include <string.h>

#include "base/size.h"

typedef struct listing {
    const tm_topology *topology;
    int most_threads;
    llama_placements *placements;
} listing;

static void add(const listing *listing, const llama_placement *placement) {
    llama_placements *placements = listing->placements;
    for (size_t i = 0; i < placements->count; i++)
        if (placements->items[i].threads == placement->threads &&
            strcmp(placements->items[i].mask, placement->mask) == 0)
            return;
    if (placement->threads > 0 && placement->threads <= listing->most_threads &&
        placements->count < LLAMA_MOST_PLACEMENTS)
        placements->items[placements->count++] = *placement;
}

// One thread on the first processor of each core, or of each but those of the weakest kind.
static void add_pinned(const listing *listing, hwloc_topology_t hardware,
                       hwloc_const_cpuset_t allowed, bool only_fast) {
    llama_placement placement = {.mask = "0x"};
    unsigned digits[LLAMA_MASK_PROCESSORS / 4] = {0};
    int highest = 0;
    hwloc_obj_t thread = NULL, previous_core = NULL;
    while ((thread = hwloc_get_next_obj_inside_cpuset_by_type(hardware, allowed, HWLOC_OBJ_PU,
                                                              thread))) {
        hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(hardware, HWLOC_OBJ_CORE, thread);
        if (core && core == previous_core) continue;
        previous_core = core;
        if (only_fast && hwloc_cpukinds_get_by_cpuset(hardware, thread->cpuset, 0) <= 0) continue;
        if (thread->os_index >= LLAMA_MASK_PROCESSORS) return;
        digits[thread->os_index / 4] |= 1U << thread->os_index % 4;
        highest = (int)tm_max(highest, thread->os_index / 4);
        placement.threads++;
    }
    for (int i = 0; i <= highest; i++)
        placement.mask[2 + i] = "0123456789abcdef"[digits[highest - i]];
    add(listing, &placement);
}

static tunemul_status add_masks(hwloc_topology_t hardware, hwloc_const_cpuset_t allowed,
                                void *user) {
    const listing *listing = user;
    const tm_topology *topology = listing->topology;
    if (topology->fast_cores < topology->cores) add_pinned(listing, hardware, allowed, true);
    if (topology->cores < topology->hardware_threads) add_pinned(listing, hardware, allowed, false);
    return TUNEMUL_OK;
}

tunemul_status llama_list_placements(const tm_machine *machine, int usual_threads,
                                     llama_placements *placements) {
    *placements = (llama_placements){.items = {{.threads = usual_threads}}, .count = 1};
    listing listing = {&machine->topology, 0, placements};
    for (int i = 0; i < machine->thread_count_total; i++)
        listing.most_threads = (int)tm_max(listing.most_threads, machine->thread_counts[i]);
    const int cores = tm_machine_threads(machine);
    // One thread of many never wins, and takes long to lose.
    for (int i = 0; i < machine->thread_count_total; i++)
        if (machine->thread_counts[i] > 1 || cores <= 2)
            add(&listing, &(llama_placement){.threads = machine->thread_counts[i]});
    // Memory is often saturated before every core is at work.
    if (cores >= 4) add(&listing, &(llama_placement){.threads = 3 * cores / 4});
    return tm_hardware_visit(add_masks, &listing);
}
