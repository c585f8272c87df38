#include "planner/default_split.h"

#include "base/size.h"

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
// The costs know no server whose experts are on the head.
void tm_default_split(tm_cluster *cluster, tm_split *split) {
    tm_cluster_lend_to(cluster, first_gpu(cluster));
    double total = 0;
    for (size_t i = 0; i < cluster->holder_count; i++) total += reported_bytes(cluster, i);
    const bool moves_experts =
        cluster->request->expert && cluster->members[TM_HEAD].end == cluster->holder_count;
    int64_t count = total > 0 ? tm_cluster_layers(cluster) : 0;
    split->cpu_expert_layers = 0;
    share_out(cluster, count, total, split);
    while (moves_experts && split->cpu_expert_layers + 1 < count && !fits_gpus(cluster, split))
        split->cpu_expert_layers++;
    while (count > 0 && !fits_gpus(cluster, split)) share_out(cluster, --count, total, split);
}
