#include "planner/split.h"

#include <math.h>

#include "base/size.h"

tm_footprint tm_holder_base(const tm_cluster *cluster, size_t holder, bool has_output) {
    const tm_engine *engine = &cluster->holders[holder].engine;
    return holder == TM_HEAD_CPU
               ? tm_host_footprint(cluster->request, engine, cluster->helper == TM_HEAD_CPU)
               : tm_device_footprint(cluster->request, engine, has_output);
}

tm_cost tm_holder_cost(const tm_cluster *cluster, size_t holder, int64_t index, bool experts_on_cpu,
                       tm_phase phase) {
    const tm_holder *holders = cluster->holders;
    const tm_engine *engine = &holders[holder].engine;
    const bool lends = !engine->is_remote && cluster->helper != TM_HEAD_CPU;
    const tm_place place = {engine, experts_on_cpu ? &holders[TM_HEAD_CPU].engine : engine,
                            lends ? &holders[cluster->helper].engine : NULL};
    tm_cost cost = tm_layer_cost(cluster->request, index, place, phase);
    if (engine->is_remote)
        cost.link = tm_link_layer_seconds(&cluster->members[holders[holder].member].link,
                                          cluster->request, index, phase);
    return cost;
}

// Only the mapped file can be paged.
int64_t tm_head_missing(const tm_footprint *cpu, int64_t ram, bool paging) {
    const int64_t unpaged = tm_add(cpu->repacked, tm_add(cpu->cache, cpu->buffers));
    return tm_max(paging ? 0 : tm_shortfall(cpu, ram), unpaged - ram);
}

double tm_head_paging(const tm_cluster *cluster, const tm_footprint *cpu, int64_t ram,
                      tm_phase phase) {
    if (tm_head_missing(cpu, ram, false) == 0) return 0;
    const tm_rate *disk = &cluster->members[TM_HEAD].node->disk.sequential_read_gbps;
    if (tm_head_missing(cpu, ram, true) > 0 || !tm_rate_is_known(disk)) return INFINITY;
    return 1e-9 * tm_paged_bytes(cluster->request, cpu, ram, phase) / disk->median;
}

int64_t tm_split_layers(const tm_cluster *cluster, const tm_split *split, size_t holder) {
    int64_t count = 0;
    for (int64_t i = 0; i + 1 < tm_cluster_layers(cluster); i++)
        count += split->holders[i] == holder;
    return count;
}

bool tm_split_has_output(const tm_cluster *cluster, const tm_split *split, size_t holder) {
    return split->holders[tm_cluster_layers(cluster) - 1] == holder;
}

bool tm_split_places(const tm_cluster *cluster, const tm_split *split, size_t holder) {
    return tm_split_has_output(cluster, split, holder) ||
           tm_split_layers(cluster, split, holder) > 0;
}

bool tm_split_uses(const tm_cluster *cluster, const tm_split *split, size_t holder) {
    return holder == TM_HEAD_CPU || holder == cluster->helper ||
           tm_split_places(cluster, split, holder);
}

tm_footprint tm_split_footprint(const tm_cluster *cluster, const tm_split *split, size_t holder) {
    if (!tm_split_uses(cluster, split, holder)) return (tm_footprint){0};
    const tm_engine *engine = &cluster->holders[holder].engine;
    tm_footprint footprint =
        tm_holder_base(cluster, holder, tm_split_has_output(cluster, split, holder));
    for (int64_t i = 0; i < tm_cluster_layers(cluster); i++) {
        const size_t of_experts = i < split->cpu_expert_layers ? TM_HEAD_CPU : split->holders[i];
        if (split->holders[i] == holder)
            tm_footprint_add_layer(&footprint, cluster->request, i, engine, false);
        if (of_experts == holder)
            tm_footprint_add_layer(&footprint, cluster->request, i, engine, true);
    }
    return footprint;
}

int64_t tm_split_bytes(const tm_cluster *cluster, const tm_split *split, size_t holder) {
    const tm_footprint footprint = tm_split_footprint(cluster, split, holder);
    return tm_footprint_total(&footprint);
}

bool tm_split_has_room(const tm_cluster *cluster, const tm_split *split, size_t holder) {
    return tm_split_bytes(cluster, split, holder) <=
           tm_holder_room(cluster, holder, tm_split_places(cluster, split, holder));
}

// But for the head's CPU.
static int64_t ram_taken(const tm_cluster *cluster, const tm_split *split,
                         const tm_member *member) {
    int64_t bytes = 0;
    for (size_t i = member->first; i < member->end; i++)
        if (i != TM_HEAD_CPU && cluster->holders[i].in_ram)
            bytes = tm_add(bytes, tm_split_bytes(cluster, split, i));
    return bytes;
}

int64_t tm_split_head_ram(const tm_cluster *cluster, const tm_split *split) {
    const tm_member *head = &cluster->members[TM_HEAD];
    return tm_max(0, head->ram - ram_taken(cluster, split, head));
}

bool tm_split_fits_devices(const tm_cluster *cluster, const tm_split *split) {
    for (size_t i = TM_HEAD_CPU + 1; i < cluster->holder_count; i++)
        if (!tm_split_has_room(cluster, split, i)) return false;
    for (size_t i = 0; i < cluster->member_count; i++)
        if (ram_taken(cluster, split, &cluster->members[i]) > cluster->members[i].ram) return false;
    return true;
}

static double link_seconds(const tm_cluster *cluster, const tm_split *split, tm_phase phase) {
    const int64_t layers = tm_cluster_layers(cluster);
    double seconds = 0;
    for (int64_t end = 1, first = 0; end <= layers; end++) {
        const size_t holder = split->holders[end - 1], member = cluster->holders[holder].member;
        const tm_link_speed *link = &cluster->members[member].link;
        if (end < layers && split->holders[end] == holder) continue;
        if (member != TM_HEAD) seconds += tm_link_device_seconds(link, cluster->request, phase);
        if (end < layers && cluster->holders[split->holders[end]].member == member) continue;
        if (member != TM_HEAD)
            seconds += tm_link_visit_seconds(link, cluster->request, first, end, phase);
        first = end;
    }
    return seconds;
}

tm_cost tm_split_cost(const tm_cluster *cluster, const tm_split *split, tm_phase phase) {
    const tm_footprint cpu = tm_split_footprint(cluster, split, TM_HEAD_CPU);
    tm_cost cost = {.disk = tm_head_paging(cluster, &cpu, tm_split_head_ram(cluster, split), phase),
                    .link = link_seconds(cluster, split, phase)};
    for (int64_t i = 0; i < tm_cluster_layers(cluster); i++)
        tm_cost_add(
            &cost,
            tm_holder_cost(cluster, split->holders[i], i, i < split->cpu_expert_layers, phase), 1);
    return cost;
}

double tm_split_speed(const tm_cluster *cluster, const tm_split *split, tm_phase phase) {
    if (phase.tokens == 0 || !tm_split_fits_devices(cluster, split)) return 0;
    const double seconds = tm_cost_total(tm_split_cost(cluster, split, phase));
    return seconds > 0 ? (double)phase.tokens / seconds : 0;
}
