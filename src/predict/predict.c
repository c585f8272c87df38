#include "predict/predict.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/size.h"
#include "base/text.h"
#include "predict/split.h"
#include "predict/threads.h"

enum { MIB = 1 << 20, GIB = 1 << 30, SHORTEST_FITTED_CONTEXT = 4096 };
enum { GPU = TM_HEAD_CPU + 1 };

// A cluster of one machine, with its CPU and at most one GPU. It points into itself.
typedef struct layout {
    tm_request request;
    tm_cluster cluster;
    tm_member head;
    tm_holder holders[2];
    tm_split split;
    // These follow from the split.
    tm_footprint host, gpu;
    int64_t available; // to the host's share
} layout;

static bool is_gpu(const tm_profile_device *device) {
    return tm_strcasecmp(device->kind, TM_KIND_GPU) == 0 ||
           tm_strcasecmp(device->kind, TM_KIND_INTEGRATED_GPU) == 0;
}

// llama.cpp uses an integrated GPU only where there is no other.
static bool find_gpu(const tm_node *node, const char *source, tm_engine *engine) {
    const char *const kinds[] = {TM_KIND_GPU, TM_KIND_INTEGRATED_GPU};
    for (size_t i = 0; i < TM_COUNT(kinds); i++) {
        const tm_profile_device *device = tm_node_device(node, source, kinds[i]);
        if (device && tm_gpu_engine(node, device, engine)) return true;
    }
    return false;
}

static void choose_gpu(const tm_node *node, int64_t gpu_layers, tm_warnings *warnings,
                       tm_engine *engine) {
    size_t count = 0;
    for (size_t i = 0; i < node->device_count; i++)
        count +=
            is_gpu(&node->devices[i]) && !tm_strcasecmp(node->devices[i].source, TM_SOURCE_GGML);
    if (find_gpu(node, TM_SOURCE_GGML, engine)) {
        if (count > 1)
            tm_warn(warnings, "of the %zu GPUs, only %s is counted", count,
                    engine->host.device->name);
    } else if (gpu_layers > 0 && find_gpu(node, TM_SOURCE_OWN, engine)) {
        TM_DOUBT(warnings,
                 "tunemul's rates on %s stand in for llama.cpp's; profile with --ggml to measure "
                 "those",
                 engine->host.device->name);
    } else if (gpu_layers < 0 && find_gpu(node, TM_SOURCE_OWN, &(tm_engine){0})) {
        tm_warn(warnings,
                "these figures leave the machine's GPU out; profile with --ggml, or give -ngl");
    } else if (gpu_layers > 0) {
        tm_warn(warnings, "the profile has no GPU, so every layer stays on the CPU; profile with "
                          "--ggml to measure llama.cpp's devices");
    }
}

// NULL if there is none.
static const tm_profile_device *gpu_of(const layout *layout) {
    return layout->holders[GPU].engine.host.device;
}

// TM_UNKNOWN if the profile does not say.
static int64_t room_on_gpu(const layout *layout) {
    const int64_t free_bytes = gpu_of(layout)->free_bytes;
    if (!layout->holders[GPU].in_ram) return free_bytes;
    return tm_min(free_bytes < 0 ? INT64_MAX : free_bytes, layout->head.ram);
}

// Counted with the output.
static int64_t gpu_layers_of(const layout *layout) {
    return tm_split_layers(&layout->cluster, &layout->split, GPU) +
           tm_split_has_output(&layout->cluster, &layout->split, GPU);
}

// llama.cpp gives a GPU the last layers.
static void place_layers(layout *layout, int64_t gpu_layers) {
    tm_cluster *cluster = &layout->cluster;
    const int64_t layers = tm_cluster_layers(cluster);
    layout->split.cpu_expert_layers = 0;
    for (int64_t i = 0; i < layers; i++)
        layout->split.holders[i] = gpu_of(layout) && i >= layers - gpu_layers ? GPU : TM_HEAD_CPU;
    if (gpu_of(layout) && gpu_layers == TUNEMUL_LAYERS_THAT_FIT) {
        tm_default_split(cluster, &layout->split);
        tm_cluster_lend_to(cluster, GPU);
    }
    layout->host = tm_split_footprint(cluster, &layout->split, TM_HEAD_CPU);
    layout->gpu = tm_split_footprint(cluster, &layout->split, GPU);
    layout->available = tm_split_head_ram(cluster, &layout->split);
}

static bool has_room_on_gpu(const layout *layout) {
    return !gpu_of(layout) || room_on_gpu(layout) < 0 ||
           tm_footprint_total(&layout->gpu) <= room_on_gpu(layout);
}

static bool fits(layout *layout) {
    place_layers(layout, layout->request.settings.gpu_layers);
    return has_room_on_gpu(layout) && tm_shortfall(&layout->host, layout->available) == 0;
}

// llama-server's own test, which leaves 1 GiB of a GPU or else of all the RAM, free or not.
static bool server_sees_room(layout *layout) {
    const int64_t asked = layout->request.settings.gpu_layers;
    place_layers(layout, asked < 0 ? INT32_MAX : asked);
    if (gpu_of(layout)) return tm_footprint_total(&layout->gpu) <= layout->holders[GPU].room;
    const tm_footprint *host = &layout->host;
    const int64_t ram = layout->head.node->memory.total_bytes;
    const int64_t counted = tm_add(tm_add(host->weights, layout->request.host_buffer_bytes),
                                   tm_add(host->cache, host->state));
    return ram <= 0 || counted <= ram - TM_GPU_MARGIN;
}

// Up to `most`; 0 if none passes.
static int64_t longest_context(layout *layout, int64_t most, bool (*passes)(struct layout *)) {
    const int64_t step = tm_context_step(&layout->request);
    int64_t good = 0, bad = tm_ceil_div(most, step) + 1;
    for (int64_t steps = bad - 1; steps > good; steps = (good + bad) / 2) {
        tm_request_set_context(&layout->request, steps * step);
        *(passes(layout) ? &good : &bad) = steps;
    }
    return good * step;
}

// Without -c, llama-server shortens the trained context until it sees room.
static int64_t settle_context(layout *layout) {
    const tm_settings *settings = &layout->request.settings;
    const int64_t context = layout->request.context;
    if (!settings->is_server || settings->context != TM_NOT_GIVEN || !settings->fits_context)
        return context;
    const int64_t least =
        SHORTEST_FITTED_CONTEXT / TM_CONTEXT_STEP * tm_context_step(&layout->request);
    return tm_max(longest_context(layout, context, server_sees_room), tm_min(least, context));
}

static tunemul_status find_devices(const tm_node *node, tm_warnings *warnings, layout *layout) {
    const tm_settings *settings = &layout->request.settings;
    const bool knows_ram = tm_node_knows_available(node);
    layout->cluster =
        (tm_cluster){&layout->request, &layout->head, layout->holders, 1, 1, TM_HEAD_CPU};
    layout->head = (tm_member){
        .node = node, .ram = knows_ram ? node->memory.available_bytes : INT64_MAX, .end = 1};
    TM_TRY(tm_cpu_engine(node, !warnings->options->without_plugin, settings->threads,
                         &layout->holders[TM_HEAD_CPU].engine));
    tm_holder *gpu = &layout->holders[GPU];
    choose_gpu(node, settings->gpu_layers, warnings, &gpu->engine);
    tm_cluster_lend_to(&layout->cluster, gpu_of(layout) ? GPU : TM_HEAD_CPU);
    if (!gpu_of(layout)) return TUNEMUL_OK;
    layout->cluster.holder_count = layout->head.end = GPU + 1;
    gpu->in_ram = knows_ram && tm_strcasecmp(gpu_of(layout)->kind, TM_KIND_INTEGRATED_GPU) == 0;
    gpu->margin = tm_clamp(room_on_gpu(layout), 0, TM_GPU_MARGIN);
    gpu->room = tm_max(0, room_on_gpu(layout) - TM_GPU_MARGIN);
    return TUNEMUL_OK;
}

static void doubt_rates(const layout *layout, tm_warnings *warnings) {
    const tm_request *request = &layout->request;
    const tm_engine *cpu = &layout->holders[TM_HEAD_CPU].engine;
    const int64_t layers = tm_cluster_layers(&layout->cluster);
    const bool has_weights_left = request->has_pins || layout->split.cpu_expert_layers > 0;
    tm_doubt_rates(warnings, request, cpu, 0,
                   has_weights_left ? layers : layers - gpu_layers_of(layout));
    if (gpu_of(layout)) tm_doubt_rates(warnings, request, &layout->holders[GPU].engine, 0, layers);
    if (gpu_layers_of(layout) > 1) tm_doubt_cache_on_gpu(warnings, request);
    tm_doubt_threads(warnings, request, cpu);
}

static int64_t in_mib(int64_t bytes) { return tm_ceil_div(bytes, MIB); }

static bool gpu_can_run(const layout *layout, tm_warnings *warnings) {
    const tm_profile_device *gpu = gpu_of(layout);
    if (gpu && room_on_gpu(layout) < 0)
        TM_DOUBT(warnings,
                 "the profile does not say how much of %s is free, so it gets only the layers that "
                 "-ngl gives it, and they are taken to fit",
                 gpu->name);
    if (!gpu || has_room_on_gpu(layout)) return true;
    tm_warn(warnings, "%s would need %" PRId64 " MiB, and has %" PRId64 " free; %s", gpu->name,
            in_mib(tm_footprint_total(&layout->gpu)), room_on_gpu(layout) / MIB,
            gpu_layers_of(layout) > 0 ? "put fewer layers or experts on it"
                                      : "llama.cpp borrows it for prompts even with no layers");
    return false;
}

// `host` is as at the start, before a server has saved any prompt.
static bool host_can_run(const layout *layout, const tm_footprint *host, tm_warnings *warnings) {
    const int64_t available = layout->available, missing = tm_shortfall(host, available);
    if (available == INT64_MAX)
        TM_DOUBT(warnings, "the profile does not say how much memory is available, so the model is "
                           "taken to fit");
    if (tm_working_bytes(host) > available) {
        tm_warn(warnings,
                "the cache and buffers alone need %" PRId64 " MiB, and %" PRId64
                " are available; use a shorter context or a smaller type of cache",
                in_mib(tm_working_bytes(host)), available / MIB);
        return false;
    }
    const tm_settings *settings = &layout->request.settings;
    if (tm_head_missing(host, available, true) > 0) {
        tm_warn(warnings, "%s",
                settings->maps_file && !settings->locks_file
                    ? "llama.cpp's repacked copy of the weights finds no room and cannot be paged; "
                      "give llama-server --no-repack"
                    : "the weights find no room, and only a mapped file that is not locked can be "
                      "paged");
        return false;
    }
    const bool knows_disk = tm_rate_is_known(&layout->head.node->disk.sequential_read_gbps);
    if (missing > 0)
        TM_DOUBT(warnings, "%.3g GiB of weights find no room and come from the disk, %s",
                 (double)missing / GIB,
                 knows_disk ? "so these speeds are the most to hope for"
                            : "whose speed the profile does not have");
    return missing == 0 || knows_disk;
}

static void advise_on_saved(const layout *layout, const tm_footprint *at_start,
                            const tm_warnings *warnings) {
    const tm_request *request = &layout->request;
    const int64_t spare = layout->available - tm_shortfall(at_start, 0);
    if (spare < 0 || spare >= layout->host.saved) return;
    int64_t checkpoints = request->checkpoints, cache_ram_mib = request->cache_ram_mib;
    tm_fit_saved(request, spare, &checkpoints, &cache_ram_mib);
    char more[TM_NAME_BYTES] = "";
    if (checkpoints < request->checkpoints)
        snprintf(more, sizeof more, " --ctx-checkpoints %" PRId64, checkpoints);
    tm_warn(warnings,
            "the server starts, but what it keeps of old prompts can grow to %" PRId64
            " MiB, and %" PRId64 " are left; it fits with --cache-ram %" PRId64 "%s",
            in_mib(layout->host.saved), spare / MIB, cache_ram_mib, more);
}

static void time_phase(const layout *layout, bool runs, tm_phase phase, double *speed,
                       tunemul_bound *bound) {
    const tm_footprint host = tm_split_footprint(&layout->cluster, &layout->split, TM_HEAD_CPU);
    const bool pages = tm_paged_bytes(&layout->request, &host, layout->available, phase) > 0;
    *bound = pages && !tm_rate_is_known(&layout->head.node->disk.sequential_read_gbps)
                 ? TUNEMUL_BOUND_DISK
                 : TUNEMUL_BOUND_MEMORY;
    if (!runs || phase.tokens == 0) return;
    const tm_cost cost = tm_split_cost(&layout->cluster, &layout->split, phase);
    if (cost.compute > cost.memory) *bound = TUNEMUL_BOUND_COMPUTE;
    if (cost.disk > cost.compute && cost.disk > cost.memory) *bound = TUNEMUL_BOUND_DISK;
    *speed = tm_cost_total(cost) > 0 ? (double)phase.tokens / tm_cost_total(cost) : 0;
}

static void describe_memory(const layout *layout, tunemul_prediction *result) {
    const tm_request *request = &layout->request;
    const tm_footprint *host = &layout->host, *gpu = &layout->gpu;
    const tm_resident_bytes resident =
        tm_host_resident(request, &layout->holders[TM_HEAD_CPU].engine, host, gpu->weights == 0);
    result->memory_bytes = request->serves ? resident.start : resident.most;
    result->peak_memory_bytes = resident.most;
    result->gpu_memory_bytes = tm_footprint_total(gpu);
    result->weight_bytes = tm_add(host->weights, gpu->weights);
    result->cache_bytes = tm_add(host->cache, gpu->cache);
    result->state_bytes = tm_add(host->state, gpu->state);
    result->compute_bytes = gpu_of(layout) ? gpu->buffers : request->host_buffer_bytes;
    result->checkpoint_bytes = tm_checkpoint_bytes(request, request->checkpoints);
    result->prompt_cache_bytes = tm_prompt_cache_bytes(request);
    result->context = request->context;
    result->slots = request->serves ? request->settings.slots : 0;
    result->gpu_layers = gpu_layers_of(layout);
    result->cpu_expert_layers =
        tm_min(tm_max(layout->split.cpu_expert_layers, request->settings.cpu_expert_layers),
               request->parts.layer_count);
}

static tunemul_status predict(const tm_node *node, const tunemul_predict_options *options,
                              layout *layout, tunemul_prediction *result) {
    tm_request *request = &layout->request;
    tm_warnings warnings = {.options = options};
    TM_TRY(find_devices(node, &warnings, layout));
    const int64_t context = settle_context(layout);
    const tm_rates rates = tm_main_rates(&layout->holders[TM_HEAD_CPU].engine);
    *result = (tunemul_prediction){.struct_size = sizeof *result,
                                   .best_threads = tm_best_threads(rates, false),
                                   .best_batch_threads = tm_best_threads(rates, true)};
    const int64_t given = request->settings.context;
    request->settings.context = 0; // so that each is counted as full
    result->max_context = longest_context(layout, tm_trained_context(request), fits);
    request->settings.context = given;
    tm_request_set_context(request, context);
    result->fits = fits(layout);
    describe_memory(layout, result);

    tm_doubt_model(&warnings, request);
    tm_doubt_flags(&warnings, request);
    doubt_rates(layout, &warnings);
    // The speeds are those of a server that has saved no prompt yet.
    tm_footprint at_start = layout->host;
    at_start.saved = 0;
    bool runs = gpu_can_run(layout, &warnings) && host_can_run(layout, &at_start, &warnings);
    if (runs) advise_on_saved(layout, &at_start, &warnings);
    request->checkpoints = request->cache_ram_mib = 0;
    if (tm_check_idle(node) != TUNEMUL_OK) {
        TM_DOUBT(&warnings, "%s", tunemul_last_error());
        runs = false;
    }
    time_phase(layout, runs, request->prompt, &result->prompt_tps, &result->prompt_bound);
    time_phase(layout, runs, request->generation, &result->generation_tps,
               &result->generation_bound);
    result->rough = warnings.rough;
    return TUNEMUL_OK;
}

tunemul_status tm_predict(const tm_node *node, const tm_model *model,
                          const tunemul_predict_options *options, tunemul_prediction *prediction) {
    layout layout = {0};
    tunemul_status status = tm_request_open(model, options, false, &layout.request);
    if (status == TUNEMUL_OK) status = predict(node, options, &layout, prediction);
    tm_request_close(&layout.request);
    return status;
}
