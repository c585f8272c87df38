#include "predict/cluster.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/size.h"
#include "base/text.h"
#include "predict/corrections.h"

static bool is_ggmls(const tm_profile_device *device, const char *kind) {
    return tm_strcasecmp(device->source, TM_SOURCE_GGML) == 0 &&
           tm_strcasecmp(device->kind, kind) == 0;
}

static tunemul_status add_holder(tm_cluster *cluster, tm_holder holder) {
    if (cluster->holder_count == TM_MOST_HOLDERS)
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "there are more than %d devices", TM_MOST_HOLDERS);
    tm_holder *holders = tm_grow(cluster->holders, cluster->holder_count, sizeof *holders);
    if (!holders) return TM_OUT_OF_MEMORY();
    holder.member = cluster->member_count - 1;
    holder.engine.is_remote = holder.member != TM_HEAD;
    cluster->holders = holders;
    holders[cluster->holder_count++] = holder;
    cluster->members[holder.member].end = cluster->holder_count;
    return TUNEMUL_OK;
}

// A server has one count of threads, and neither a BLAS beside its device nor repacked weights.
static bool find_server_cpu(const tm_node *node, bool for_prompt, tm_engine *engine) {
    if (node->rpc[0]) {
        const tm_profile_device *device = tm_node_device(node, TM_SOURCE_GGML, TM_KIND_CPU);
        if (!device || !tm_gpu_engine(node, device, engine)) return false;
        engine->threads[0] = engine->threads[1] = tm_max(1, node->threads);
        return true;
    }
    if (tm_cpu_engine(node, true, (int64_t[]){0, 0}, engine) != TUNEMUL_OK) return false;
    const int64_t threads = engine->threads[for_prompt];
    if (tm_cpu_engine(node, true, (int64_t[]){threads, threads}, engine) != TUNEMUL_OK)
        return false;
    engine->blas = (tm_rates){0};
    engine->may_repack = false;
    return true;
}

static tunemul_status add_cpu(tm_cluster *cluster, const tm_node *node, bool for_prompt) {
    tm_holder cpu = {.room = INT64_MAX, .in_ram = true};
    if (cluster->member_count > 1)
        return find_server_cpu(node, for_prompt, &cpu.engine) ? add_holder(cluster, cpu)
                                                              : TUNEMUL_OK;
    if (node->rpc[0])
        return TM_FAIL(TUNEMUL_INVALID,
                       "the first machine is the head, and %s was measured only as an RPC server",
                       node->name);
    TM_TRY(tm_cpu_engine(node, true, cluster->request->settings.threads, &cpu.engine));
    return add_holder(cluster, cpu);
}

// llama.cpp uses an integrated GPU only where there is no other.
static tunemul_status add_gpus(tm_cluster *cluster, const tm_node *node) {
    const size_t before = cluster->holder_count;
    for (int integrated = 0; integrated < 2; integrated++) {
        for (size_t i = 0; i < node->device_count; i++) {
            const tm_profile_device *device = &node->devices[i];
            tm_holder gpu = {.room = integrated ? INT64_MAX : TM_UNKNOWN, .in_ram = integrated};
            gpu.margin = tm_clamp(device->free_bytes, 0, TM_GPU_MARGIN);
            if (device->free_bytes >= 0) gpu.room = device->free_bytes - gpu.margin;
            if (is_ggmls(device, integrated ? TM_KIND_INTEGRATED_GPU : TM_KIND_GPU) &&
                !(integrated && cluster->holder_count > before) &&
                tm_gpu_engine(node, device, &gpu.engine))
                TM_TRY(add_holder(cluster, gpu));
        }
    }
    return TUNEMUL_OK;
}

static tunemul_status add_member(tm_cluster *cluster, const tm_node *node, bool for_prompt) {
    for (size_t i = 0; i < cluster->member_count; i++)
        // NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): each counted member has a node
        if (strcmp(cluster->members[i].node->name, node->name) == 0)
            return TM_FAIL(TUNEMUL_INVALID,
                           "two machines are named %s; give each profile once, and make it with "
                           "a --name of its own",
                           node->name);
    tm_member *member = &cluster->members[cluster->member_count++];
    *member = (tm_member){.node = node,
                          .ram = tm_node_knows_available(node) ? node->memory.available_bytes
                                                               : TM_UNKNOWN,
                          .link = tm_link_between(cluster->members[TM_HEAD].node, node),
                          .first = cluster->holder_count,
                          .end = cluster->holder_count};
    if (node->failure[0] && cluster->member_count > 1) return TUNEMUL_OK;
    TM_TRY(add_cpu(cluster, node, for_prompt));
    return add_gpus(cluster, node);
}

static void warn_of_member(const tm_cluster *cluster, const tm_member *member,
                           const tm_warnings *warnings) {
    const tm_node *node = member->node;
    if (member->ram_was_given && node->memory.total_bytes > 0 &&
        member->ram > node->memory.total_bytes)
        tm_warn(warnings, "%s is given more memory than the %.3g GiB that it has", node->name,
                0x1p-30 * (double)node->memory.total_bytes);
    if (member->first == member->end)
        tm_warn(warnings, "%s is left out: %s", node->name,
                node->failure[0] ? node->failure
                                 : "its profile has no rates that llama.cpp can use");
    else if (tm_is_cpu(&cluster->holders[member->end - 1].engine) &&
             (tm_node_device(node, TM_SOURCE_OWN, TM_KIND_GPU) ||
              tm_node_device(node, TM_SOURCE_OWN, TM_KIND_INTEGRATED_GPU)))
        tm_warn(warnings,
                "the GPU of %s is left out; profile there with --ggml, to show that llama.cpp can "
                "use it",
                node->name);
}

// Nothing is planned into memory of unknown size, but for the head's RAM.
static void settle_memory(tm_cluster *cluster, tm_warnings *warnings) {
    if (cluster->members[TM_HEAD].ram < 0) {
        cluster->members[TM_HEAD].ram = INT64_MAX;
        TM_DOUBT(warnings,
                 "the profile does not say how much memory %s has available, so the model is taken "
                 "to fit; give --memory",
                 cluster->members[TM_HEAD].node->name);
    }
    for (size_t i = 0; i < cluster->holder_count; i++) {
        tm_holder *holder = &cluster->holders[i];
        const tm_member *member = &cluster->members[holder->member];
        if (holder->room >= 0 && !(holder->in_ram && member->ram < 0)) continue;
        holder->room = holder->margin = 0;
        tm_warn(warnings, "%s on %s is left out, as its free memory is not known; give --memory",
                tm_holder_device(holder)->name, member->node->name);
    }
    for (size_t i = 0; i < cluster->member_count; i++)
        cluster->members[i].ram = tm_max(0, cluster->members[i].ram);
}

void tm_cluster_lend_to(tm_cluster *cluster, size_t helper) {
    cluster->helper = helper;
    cluster->holders[TM_HEAD_CPU].engine.may_repack =
        helper == TM_HEAD_CPU && cluster->request->settings.repacks;
}

int64_t tm_holder_room(const tm_cluster *cluster, size_t holder, bool has_layers) {
    const tm_holder *own = &cluster->holders[holder];
    const bool is_withheld = own->member == TM_HEAD && holder != TM_HEAD_CPU &&
                             (cluster->helper == TM_HEAD_CPU || holder < cluster->helper);
    return is_withheld ? 0 : tm_add(own->room, has_layers ? 0 : own->margin);
}

tunemul_status tm_cluster_open(const tunemul_profile *const *profiles, size_t count,
                               const tm_request *request, const tunemul_plan_options *options,
                               tm_warnings *warnings, tm_cluster *cluster) {
    *cluster = (tm_cluster){.request = request};
    size_t members = 0;
    for (size_t i = 0; i < count; i++) members += profiles[i]->node_count;
    if (members == 0 || members > TM_MOST_MEMBERS)
        return TM_FAIL(TUNEMUL_INVALID, "a plan takes from 1 to %d machines", TM_MOST_MEMBERS);
    cluster->members = calloc(members, sizeof *cluster->members);
    if (!cluster->members) return TM_OUT_OF_MEMORY();
    cluster->members[TM_HEAD].node = profiles[0]->nodes;
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < profiles[i]->node_count; j++)
            TM_TRY(add_member(cluster, &profiles[i]->nodes[j], options->for_prompt));
    TM_TRY(tm_correct_memory(cluster, options->memory));
    TM_TRY(tm_correct_links(cluster, options->links));
    for (size_t i = 0; i < members; i++) warn_of_member(cluster, &cluster->members[i], warnings);
    settle_memory(cluster, warnings);
    return TUNEMUL_OK;
}

void tm_cluster_close(tm_cluster *cluster) {
    free(cluster->members);
    free(cluster->holders);
    *cluster = (tm_cluster){0};
}
