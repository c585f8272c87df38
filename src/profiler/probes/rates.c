// The memory and the CPUs take turns with each other. Every other device then has a time of its
// own, since a library's threads may spin long after its work, and a driver may compile for longer.
#include "profiler/probes/rates.h"

#include "base/size.h"
#include "profiler/engines/ggml_engine.h"
#include "profiler/engines/own_engine.h"
#include "profiler/probes/results.h"

// Ours for the memory, and the two CPUs.
enum { MOST_ENGINES = 3 };

typedef struct campaign {
    const tm_rate_request *request;
    const tm_watch *watch;
    tm_node *node;
    tm_operands operands;
    char obstacle[TM_TEXT_BYTES]; // why nothing can be measured, if so
    tm_cases cases;
    tm_probe_engine *engines[MOST_ENGINES];
    size_t engine_count;
} campaign;

static bool is_kind(const tm_profile_device *device, const char *kind) {
    return strcmp(device->kind, kind) == 0;
}

// Of the time. ggml's CPU has as many cases as ours, and is slower.
static double share_of(const tm_profile_device *device) {
    const bool is_ggml = strcmp(device->source, TM_SOURCE_GGML) == 0;
    if (is_kind(device, TM_KIND_CPU)) return is_ggml ? 5 : 3;
    if (strcmp(device->backend, "blas") == 0) return 1.5;
    return 7; // it may have to compile
}

static int64_t spare_bytes_of(const campaign *campaign, const tm_profile_device *device) {
    const int64_t half = (device->free_bytes != TM_UNKNOWN    ? device->free_bytes
                          : device->total_bytes != TM_UNKNOWN ? device->total_bytes / 2
                                                              : TM_ASSUMED_BYTES) /
                         2;
    // A software driver calls itself a GPU, so the host's limit holds for all.
    return tm_min(half, campaign->operands.spare_bytes);
}

// Gives the cases from `first` on an engine, or the reason that there is none. `device` is NULL for
// those that are no device's.
static void open_engine(campaign *campaign, const tm_profile_device *device, size_t first) {
    if (first == campaign->cases.count) return;
    const tm_inventory *inventory = campaign->request->inventory;
    gg_device *handle = device ? tm_inventory_ggml_device(inventory, device) : NULL;
    const int64_t spare = device ? spare_bytes_of(campaign, device) : 0;
    tm_probe_engine *engine = NULL;
    const char *reason = campaign->obstacle;
    if (reason[0] == '\0') {
        const tunemul_status status =
            handle
                ? tm_ggml_engine_open(inventory->ggml, handle, &campaign->operands, spare, &engine)
                : tm_own_engine_open(&inventory->context->tuner, device ? device->backend : "cpu",
                                     &campaign->operands, spare, &engine);
        if (status == TUNEMUL_OK) campaign->engines[campaign->engine_count++] = engine;
        else reason = tunemul_last_error();
    }
    tm_assign_engine(&campaign->cases, first, engine, reason);
}

// The devices from `first` to before `last` take turns with any cases that are listed already.
static tunemul_status measure_group(campaign *campaign, size_t first, size_t last) {
    tm_node *node = campaign->node;
    tm_cases *cases = &campaign->cases;
    double own = cases->count > 0 ? 0.5 : 0, later = 0;
    for (size_t i = first; i < node->device_count; i++)
        *(i < last ? &own : &later) += share_of(&node->devices[i]);
    const double now = tm_now();
    const double end = own > 0 ? now + (campaign->watch->end - now) * own / (own + later) : now;
    if (now > campaign->watch->end) TM_SET_TEXT(campaign->obstacle, "the time ran out");

    open_engine(campaign, NULL, 0);
    for (size_t i = first; i < last; i++) {
        const size_t listed = cases->count;
        tm_add_device_cases(cases, campaign->request->wanted, node, i);
        open_engine(campaign, &node->devices[i], listed);
    }
    const tunemul_status status =
        tm_complete_cases(cases, campaign->request->passes, end, campaign->watch, node);
    while (campaign->engine_count > 0) {
        tm_probe_engine *engine = campaign->engines[--campaign->engine_count];
        engine->close(engine);
    }
    return status;
}

tunemul_status tm_measure_rates(const tm_rate_request *request, const tm_watch *watch,
                                tm_node *node) {
    if (!request->reads && !request->table && node->device_count == 0) return TUNEMUL_OK;
    const tm_tuner *tuner = &request->inventory->context->tuner;
    const int64_t available = request->inventory->memory->available_bytes;
    campaign campaign = {.request = request, .watch = watch, .node = node};
    if (tm_operands_make(&tuner->machine, &tuner->threads,
                         available == TM_UNKNOWN ? TM_ASSUMED_BYTES : available,
                         request->wanted->longest_side, &campaign.operands) != TUNEMUL_OK)
        TM_SET_TEXT(campaign.obstacle, tunemul_last_error());
    if (request->reads) tm_add_read_cases(&campaign.cases, &tuner->machine);
    if (request->table) tm_add_lookup_case(&campaign.cases, &tuner->machine, request->table);

    size_t cpus = 0;
    while (cpus < node->device_count && is_kind(&node->devices[cpus], TM_KIND_CPU)) cpus++;
    tunemul_status status = measure_group(&campaign, 0, cpus);
    for (size_t i = cpus; i < node->device_count && status == TUNEMUL_OK; i++)
        status = measure_group(&campaign, i, i + 1);
    tm_operands_free(&campaign.operands);
    return status;
}
