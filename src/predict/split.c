#include "predict/split.h"

#include <math.h>

#include "base/size.h"

tm_footprint tm_holder_base(const tm_cluster *cluster, size_t holder, bool has_output) {
    const tm_request *request = cluster->request;
    const tm_engine *engine = &cluster->holders[holder].engine;
    tm_footprint footprint =
        holder == TM_HEAD_CPU ? tm_host_footprint(request, engine, cluster->helper == TM_HEAD_CPU)
                              : tm_device_footprint(request, engine, has_output);
    if (holder == cluster->helper) tm_footprint_add_pinned(&footprint, request, engine, TM_ON_GPU);
    return footprint;
}

tm_cost tm_holder_cost(const tm_cluster *cluster, size_t holder, int64_t index, bool experts_on_cpu,
                       tm_phase phase) {
    const tm_holder *holders = cluster->holders;
    const tm_engine *engine = &holders[holder].engine;
    const tm_place place = {
        engine, &holders[TM_HEAD_CPU].engine,
        cluster->helper != TM_HEAD_CPU ? &holders[cluster->helper].engine : NULL,
        engine->is_remote ? &cluster->members[holders[holder].member].link : NULL, experts_on_cpu};
    tm_cost cost = tm_layer_cost(cluster->request, index, place, phase);
    if (place.link) cost.link += tm_link_layer_seconds(place.link, cluster->request, index, phase);
    return cost;
}

// Only the mapped file can be paged.
int64_t tm_head_missing(const tm_footprint *cpu, int64_t ram, bool paging) {
    const int64_t unpaged = tm_add(cpu->copies, tm_working_bytes(cpu));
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

// If every layer is on a device and no weight was placed by name, llama.cpp starts a prompt's next
// batch while the last device is at work on this one.
static bool is_pipelined(const tm_cluster *cluster, const tm_split *split) {
    const uint16_t *output = &split->holders[tm_cluster_layers(cluster) - 1];
    return split->holders[0] != TM_HEAD_CPU && output[0] >= output[-1] &&
           output[0] != split->holders[0] && split->cpu_expert_layers == 0 &&
           !cluster->request->has_pins;
}

tm_cost tm_split_cost(const tm_cluster *cluster, const tm_split *split, tm_phase phase) {
    const tm_footprint cpu = tm_split_footprint(cluster, split, TM_HEAD_CPU);
    const int64_t layers = tm_cluster_layers(cluster);
    tm_cost cost = {.disk = tm_head_paging(cluster, &cpu, tm_split_head_ram(cluster, split), phase),
                    .link = link_seconds(cluster, split, phase)};
    tm_cost last = {0};
    for (int64_t i = 0; i < layers; i++) {
        const tm_cost own =
            tm_holder_cost(cluster, split->holders[i], i, i < split->cpu_expert_layers, phase);
        tm_cost_add(&cost, own, 1);
        if (split->holders[i] == split->holders[layers - 1]) tm_cost_add(&last, own, 1);
    }
    const double steps = phase.batch > 1 ? (double)tm_ceil_div(phase.tokens, phase.batch) : 1;
    const double seconds = tm_cost_total(last),
                 overlap = fmin(seconds, tm_cost_total(cost) - seconds);
    if (steps > 1 && seconds > 0 && is_pipelined(cluster, split))
        tm_cost_add(&cost, last, -(steps - 1) / steps * overlap / seconds);
    return cost;
}

double tm_split_speed(const tm_cluster *cluster, const tm_split *split, tm_phase phase) {
    if (phase.tokens == 0 || !tm_split_fits_devices(cluster, split)) return 0;
    const double seconds = tm_cost_total(tm_split_cost(cluster, split, phase));
    return seconds > 0 ? (double)phase.tokens / seconds : 0;
}

// ---- What llama.cpp does by itself ----

// Without -d a server offers its CPU only if it has no GPU. An integrated GPU of the head's is
// taken only if there is nothing else.
static bool is_offered(const tm_cluster *cluster, size_t holder) {
    const tm_holder *own = &cluster->holders[holder];
    const tm_member *member = &cluster->members[own->member];
    if (own->room == 0 && own->margin == 0) return false;
    if (own->member == TM_HEAD)
        return holder != TM_HEAD_CPU && !(own->in_ram && member->end < cluster->holder_count);
    return member->node->rpc[0] || !tm_is_cpu(&own->engine) || member->end - member->first == 1;
}

// A CPU server says that all its RAM is free.
static double reported_bytes(const tm_cluster *cluster, size_t holder) {
    if (!is_offered(cluster, holder)) return 0;
    const tm_holder *own = &cluster->holders[holder];
    const tm_member *member = &cluster->members[own->member];
    const int64_t bytes = tm_is_cpu(&own->engine) ? member->node->memory.total_bytes
                                                  : tm_holder_device(own)->free_bytes;
    return (double)(bytes > 0 ? bytes : tm_min(own->room, member->ram));
}

// The last layers go to the devices in proportion to their free memory, the servers' first.
static void share_out(const tm_cluster *cluster, int64_t count, double total, tm_split *split) {
    const int64_t first = tm_cluster_layers(cluster) - count;
    for (int64_t i = 0; i < tm_cluster_layers(cluster); i++) split->holders[i] = TM_HEAD_CPU;
    double so_far = 0;
    for (size_t i = 0, given = 0; i < cluster->holder_count; i++) {
        const size_t holder = (cluster->members[TM_HEAD].end + i) % cluster->holder_count;
        so_far += reported_bytes(cluster, holder);
        while ((int64_t)given < count && (double)given / (double)count < so_far / total)
            split->holders[first + (int64_t)given++] = (uint16_t)holder;
    }
}

static bool fits_gpus(const tm_cluster *cluster, const tm_split *split) {
    for (size_t i = 0; i < cluster->holder_count; i++)
        if (!tm_is_cpu(&cluster->holders[i].engine) && !tm_split_has_room(cluster, split, i))
            return false;
    return true;
}

static size_t first_gpu(const tm_cluster *cluster) {
    for (size_t i = TM_HEAD_CPU + 1; i < cluster->members[TM_HEAD].end; i++)
        if (reported_bytes(cluster, i) > 0) return i;
    return TM_HEAD_CPU;
}

// llama-server leaves on the head's CPU what it sees no room for: experts first, and then layers.
// It moves nothing once a weight was placed by name. Its moving of a server's experts is left out.
void tm_default_split(tm_cluster *cluster, tm_split *split) {
    tm_cluster_lend_to(cluster, first_gpu(cluster));
    double total = 0;
    for (size_t i = 0; i < cluster->holder_count; i++) total += reported_bytes(cluster, i);
    const bool moves_experts = cluster->request->expert && !cluster->request->has_pins &&
                               cluster->members[TM_HEAD].end == cluster->holder_count;
    int64_t count = total > 0 ? tm_cluster_layers(cluster) : 0;
    split->cpu_expert_layers = 0;
    share_out(cluster, count, total, split);
    while (moves_experts && split->cpu_expert_layers + 1 < count && !fits_gpus(cluster, split))
        split->cpu_expert_layers++;
    while (count > 0 && !cluster->request->has_pins && !fits_gpus(cluster, split))
        share_out(cluster, --count, total, split);
}
