#include "predict/plan.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/size.h"
#include "predict/search.h"

enum { MIB = 1 << 20 };

// ggml's scheduler takes 16 backends, of which the CPU and a BLAS are two.
enum { MOST_DEVICES = 14 };

// Where a plan starts from, to be tried at several contexts.
typedef struct given {
    const tunemul_profile *const *profiles;
    size_t count;
    const tunemul_plan_options *options;
} given;

static tm_phase goal_of(const tm_plan *plan) {
    return plan->for_prompt ? plan->request.prompt : plan->request.generation;
}

static tunemul_status missing_at(const tm_plan *plan, const given *given, int64_t context,
                                 bool paging, int64_t *bytes) {
    tm_request request = plan->request;
    tm_request_set_context(&request, context);
    tunemul_predict_options quiet = *given->options->request;
    quiet.warning = NULL;
    tm_cluster cluster;
    tunemul_status status = tm_cluster_open(given->profiles, given->count, &request, given->options,
                                            &(tm_warnings){.options = &quiet}, &cluster);
    if (status == TUNEMUL_OK) status = tm_least_missing(&cluster, paging, bytes);
    tm_cluster_close(&cluster);
    return status;
}

// Of those that are shorter than the plan's; 0 for none.
static tunemul_status longest_context(const tm_plan *plan, const given *given, bool paging,
                                      int64_t *context) {
    const int64_t step = tm_context_step(&plan->request);
    int64_t fits = 0, fails = plan->request.context / step;
    for (int64_t steps = 1; steps > fits && steps < fails; steps = (fits + fails) / 2) {
        int64_t missing = 0;
        TM_TRY(missing_at(plan, given, steps * step, paging, &missing));
        *(missing == 0 ? &fits : &fails) = steps;
    }
    *context = fits * step;
    return TUNEMUL_OK;
}

static tunemul_status explain_shortage(tm_plan *plan, const given *given, tm_warnings *warnings) {
    TM_TRY(tm_least_missing(&plan->cluster, false, &plan->missing_bytes));
    if (plan->missing_bytes == 0) return TUNEMUL_OK;
    const tm_node *head = plan->cluster.members[TM_HEAD].node;
    const bool has_disk = tm_rate_is_known(&head->disk.sequential_read_gbps);
    int64_t paged_context = 0;
    TM_TRY(longest_context(plan, given, false, &plan->fitting_context));
    if (!plan->runs && plan->fitting_context == 0 && has_disk)
        TM_TRY(longest_context(plan, given, true, &paged_context));

    char advice[160];
    if (plan->fitting_context > 0)
        snprintf(advice, sizeof advice, "a context of %" PRId64 " would fit",
                 plan->fitting_context);
    else if (paged_context > 0)
        snprintf(advice, sizeof advice,
                 "no context would fit, but one of %" PRId64 " would run by paging", paged_context);
    else
        snprintf(advice, sizeof advice, "no context would fit%s",
                 has_disk ? ""
                          : ", and the speed of its disk, from which it might page, is not known");
    tm_warn(warnings, "%s: %s lacks %" PRId64 " MiB at a context of %" PRId64 "; %s",
            plan->runs ? "nothing fits without paging" : "nothing fits", head->name,
            tm_ceil_div(plan->missing_bytes, MIB), plan->request.context, advice);
    const int64_t saved = tm_holder_base(&plan->cluster, TM_HEAD_CPU, false).saved;
    if (saved > 0)
        tm_warn(warnings,
                "that counts %" PRId64
                " MiB for old prompts, which --cache-ram and --ctx-checkpoints lower",
                tm_ceil_div(saved, MIB));
    return TUNEMUL_OK;
}

// These bear on a server that was left out, too.
static void doubt_servers(const tm_cluster *cluster, tm_warnings *warnings) {
    char unmeasured[512] = "", unsized[512] = "";
    for (size_t i = TM_HEAD + 1; i < cluster->member_count; i++) {
        const tm_member *server = &cluster->members[i];
        if (server->first == server->end) continue;
        if (server->link.latency_assumed || server->link.bandwidth_assumed)
            tm_append_item(unmeasured, sizeof unmeasured, server->node->name);
        if (server->node->rpc[0] && cluster->holders[server->first].in_ram &&
            !server->ram_was_given)
            tm_append_item(unsized, sizeof unsized, server->node->name);
    }
    if (unmeasured[0])
        TM_DOUBT(warnings,
                 "what was not measured of a link is assumed: %d Mbit/s, and %d us for a round "
                 "trip. --link changes that, for %s",
                 TM_ASSUMED_MEGABITS, TM_ASSUMED_MICROSECONDS, unmeasured);
    if (unsized[0])
        TM_DOUBT(warnings,
                 "a CPU server reports all its RAM as free. Give --memory NAME=SIZE for %s",
                 unsized);
}

static void doubt_split(const tm_plan *plan, tm_warnings *warnings) {
    const tm_cluster *cluster = &plan->cluster;
    const tm_split *split = &plan->split;
    int devices = 0;
    bool on_gpu = false;
    for (size_t i = 0; i < cluster->holder_count; i++) {
        if (!tm_split_uses(cluster, split, i)) continue;
        devices += i != TM_HEAD_CPU;
        const tm_engine *engine = &cluster->holders[i].engine;
        on_gpu |= !tm_is_cpu(engine);
        tm_doubt_rates(warnings, &plan->request, engine, 0, tm_cluster_layers(cluster));
    }
    if (on_gpu) tm_doubt_cache_on_gpu(warnings, &plan->request);
    tm_doubt_threads(warnings, &plan->request, &cluster->holders[TM_HEAD_CPU].engine);
    if (devices > MOST_DEVICES)
        tm_warn(warnings,
                "this takes %d devices. Beyond %d, llama.cpp must be built with a larger "
                "GGML_SCHED_MAX_BACKENDS, and beyond 15 with a larger llama_max_devices",
                devices, MOST_DEVICES);
    const tm_footprint cpu = tm_split_footprint(cluster, split, TM_HEAD_CPU);
    const int64_t paged = tm_shortfall(&cpu, tm_split_head_ram(cluster, split));
    if (paged > 0)
        TM_DOUBT(warnings,
                 "%s reads %" PRId64 " MiB of weights from its disk again and again, so these "
                 "speeds are the most to hope for",
                 cluster->members[TM_HEAD].node->name, tm_ceil_div(paged, MIB));
}

static tunemul_status check_pins(const tm_request *request) {
    if (!memchr(request->pins, TM_ON_GPU, request->model->tensor_count)) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_INVALID,
                   "--override-tensor: a plan chooses what goes to each device, so "
                   "it takes only PATTERN=CPU");
}

// What the flags leave open gets the memory that the layers leave on the head.
static void settle_saved(tm_plan *plan) {
    const tm_request *request = &plan->request;
    const tm_settings *settings = &request->settings;
    const bool is_counted = settings->is_server;
    const tm_footprint cpu = tm_split_footprint(&plan->cluster, &plan->split, TM_HEAD_CPU);
    const int64_t spare =
        tm_split_head_ram(&plan->cluster, &plan->split) - tm_head_missing(&cpu, 0, false);
    plan->checkpoints = is_counted ? request->checkpoints : TM_USUAL_CHECKPOINTS;
    plan->cache_ram_mib = is_counted ? request->cache_ram_mib : TM_USUAL_CACHE_RAM_MIB;
    if (!is_counted)
        tm_fit_saved(request, tm_max(spare, 0), &plan->checkpoints, &plan->cache_ram_mib);
}

tunemul_status tm_plan_make(const tunemul_profile *const *profiles, size_t count,
                            const tm_model *model, const tunemul_plan_options *options,
                            tm_plan *plan) {
    *plan = (tm_plan){0};
    TM_TRY(tm_request_open(model, options->request, true, &plan->request));
    TM_TRY(check_pins(&plan->request));
    if (options->for_prompt && plan->request.prompt.tokens == 0)
        return TM_FAIL(TUNEMUL_INVALID, "a plan for the prompt needs a prompt of 1 token or more");
    tunemul_plan_options own = *options;
    plan->for_prompt = own.for_prompt |= plan->request.generation.tokens == 0;
    tm_warnings warnings = {.options = options->request};
    TM_TRY(tm_cluster_open(profiles, count, &plan->request, &own, &warnings, &plan->cluster));
    tm_doubt_model(&warnings, &plan->request);
    tm_doubt_flags(&warnings, &plan->request);
    if (plan->request.settings.gpu_layers > 0) tm_warn(&warnings, "a plan chooses its own -ngl");
    for (size_t i = 0; i < plan->cluster.member_count; i++)
        TM_TRY(tm_check_idle(plan->cluster.members[i].node));
    doubt_servers(&plan->cluster, &warnings);

    TM_TRY(tm_fastest_split(&plan->cluster, plan->for_prompt, &plan->split, &plan->runs));
    if (plan->runs) doubt_split(plan, &warnings);
    if (plan->runs) settle_saved(plan);
    if (!plan->runs || tm_split_cost(&plan->cluster, &plan->split, goal_of(plan)).disk > 0)
        TM_TRY(explain_shortage(plan, &(given){profiles, count, &own}, &warnings));
    plan->rough = warnings.rough;
    return TUNEMUL_OK;
}

void tm_plan_close(tm_plan *plan) {
    tm_cluster_close(&plan->cluster);
    tm_request_close(&plan->request);
}

tunemul_share tm_plan_share(const tm_plan *plan, size_t holder) {
    const tm_cluster *cluster = &plan->cluster;
    const tm_holder *own = &cluster->holders[holder];
    const tm_footprint footprint = tm_split_footprint(cluster, &plan->split, holder);
    // Most of the head's table of tokens is never read.
    const int64_t bytes = holder == TM_HEAD_CPU ? tm_head_missing(&footprint, 0, false)
                                                : tm_footprint_total(&footprint);
    tunemul_share share = {.struct_size = sizeof share,
                           .machine = cluster->members[own->member].node->name,
                           .device = tm_holder_device(own)->name,
                           .layers = tm_split_layers(cluster, &plan->split, holder),
                           .has_output = tm_split_has_output(cluster, &plan->split, holder),
                           .memory_bytes = bytes};
    for (size_t i = 0; i < holder; i++)
        share.first_layer += tm_split_layers(cluster, &plan->split, i);
    return share;
}

static tm_speeds speeds_of(const tm_cluster *cluster, const tm_split *split) {
    return (tm_speeds){tm_split_speed(cluster, split, cluster->request->prompt),
                       tm_split_speed(cluster, split, cluster->request->generation)};
}

tm_speeds tm_plan_speeds(const tm_plan *plan) {
    return plan->runs ? speeds_of(&plan->cluster, &plan->split) : (tm_speeds){0};
}

tunemul_status tm_plan_compare(tm_plan *plan, tm_speeds *alone, tm_speeds *usual) {
    tm_cluster other = plan->cluster;
    tm_split split;
    tm_default_split(&other, &split);
    *usual = speeds_of(&other, &split);
    other.member_count = 1;
    other.holder_count = other.members[TM_HEAD].end;
    bool runs = false;
    const tunemul_status status = tm_fastest_split(&other, plan->for_prompt, &split, &runs);
    *alone = runs ? speeds_of(&other, &split) : (tm_speeds){0};
    tm_cluster_lend_to(&plan->cluster, plan->cluster.helper); // the two share their holders
    return status;
}
