#include "planner/predict.h"

#include <inttypes.h>

#include "base/size.h"
#include "base/text.h"
#include "planner/split.h"
#include "planner/threads.h"

enum { MIB = 1 << 20, GIB = 1 << 30 };
enum { GPU = TM_HEAD_CPU + 1 };

// A cluster of one machine, with its CPU and at most one GPU. It points into itself.
typedef struct layout {
    tm_cluster cluster;
    tm_member head;
    tm_holder holders[2];
    tm_split split;
    int64_t gpu_layers; // counted with the output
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

static void choose_gpu(const tm_node *node, tm_warnings *warnings, tm_engine *engine) {
    size_t count = 0;
    for (size_t i = 0; i < node->device_count; i++)
        count +=
            is_gpu(&node->devices[i]) && !tm_strcasecmp(node->devices[i].source, TM_SOURCE_GGML);
    if (find_gpu(node, TM_SOURCE_GGML, engine)) {
        if (count > 1)
            tm_warn(warnings, "of the %zu GPUs, only %s is counted", count,
                    engine->host.device->name);
    } else if (warnings->options->gpu_layers > 0 && find_gpu(node, TM_SOURCE_OWN, engine)) {
        TM_DOUBT(warnings,
                 "tunemul's rates on %s stand in for llama.cpp's; profile with --ggml to measure "
                 "those",
                 engine->host.device->name);
    } else if (warnings->options->gpu_layers < 0 &&
               find_gpu(node, TM_SOURCE_OWN, &(tm_engine){0})) {
        tm_warn(warnings,
                "these figures leave the machine's GPU out; profile with --ggml, or give -ngl");
    } else if (warnings->options->gpu_layers > 0) {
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

// llama.cpp gives a GPU the last layers, and then takes back the experts of the first.
static void offload(layout *layout, int64_t count) {
    const int64_t layers = tm_cluster_layers(&layout->cluster);
    layout->gpu_layers = tm_min(count, layers);
    for (int64_t i = 0; i < layers; i++)
        layout->split.holders[i] = i < layers - layout->gpu_layers ? TM_HEAD_CPU : GPU;
}

static int64_t layers_that_fit(layout *layout) {
    int64_t fits = 0, fails = tm_cluster_layers(&layout->cluster) + 1;
    while (fits + 1 < fails) {
        offload(layout, (fits + fails) / 2);
        const int64_t bytes = tm_split_bytes(&layout->cluster, &layout->split, GPU);
        *(bytes <= room_on_gpu(layout) - TM_GPU_MARGIN ? &fits : &fails) = layout->gpu_layers;
    }
    return fits;
}

static tunemul_status lay_out(const tm_node *node, const tm_request *request, tm_warnings *warnings,
                              layout *layout) {
    const tunemul_predict_options *options = warnings->options;
    if (options->gpu_layers < TUNEMUL_LAYERS_THAT_FIT || options->cpu_expert_layers < 0)
        return TM_FAIL(TUNEMUL_INVALID, "a count of layers is negative");
    const bool knows_ram = tm_node_knows_available(node);
    *layout =
        (struct layout){.cluster = {request, &layout->head, layout->holders, 1, 1, TM_HEAD_CPU},
                        .head = {.node = node,
                                 .ram = knows_ram ? node->memory.available_bytes : INT64_MAX,
                                 .end = 1},
                        .split.cpu_expert_layers = options->cpu_expert_layers};
    tm_engine *cpu = &layout->holders[TM_HEAD_CPU].engine;
    TM_TRY(tm_cpu_engine(node, !options->without_plugin, options->threads, cpu));
    choose_gpu(node, warnings, &layout->holders[GPU].engine);
    if (!gpu_of(layout)) return TUNEMUL_OK;
    tm_cluster_lend_to(&layout->cluster, GPU);
    layout->cluster.holder_count = layout->head.end = GPU + 1;
    layout->holders[GPU].in_ram =
        knows_ram && tm_strcasecmp(gpu_of(layout)->kind, TM_KIND_INTEGRATED_GPU) == 0;
    offload(layout, options->gpu_layers == TUNEMUL_LAYERS_THAT_FIT ? layers_that_fit(layout)
                                                                   : options->gpu_layers);
    return TUNEMUL_OK;
}

static void doubt_rates(const layout *layout, tm_warnings *warnings) {
    const tm_request *request = layout->cluster.request;
    const tm_engine *cpu = &layout->holders[TM_HEAD_CPU].engine;
    const int64_t layers = tm_cluster_layers(&layout->cluster);
    tm_doubt_rates(warnings, request, cpu, 0,
                   tm_clamp(layout->split.cpu_expert_layers, layers - layout->gpu_layers, layers));
    if (gpu_of(layout)) tm_doubt_rates(warnings, request, &layout->holders[GPU].engine, 0, layers);
    if (layout->gpu_layers > 1) tm_doubt_cache_on_gpu(warnings, request);
    tm_doubt_threads(warnings, cpu);
}

// What is known of the memory, once the layers are placed.
typedef struct memory {
    tm_footprint host, gpu;
    int64_t available; // to the host's share
    bool runs;         // at all, if only by paging
} memory;

static memory find_memory(const layout *layout) {
    const tm_cluster *cluster = &layout->cluster;
    return (memory){.host = tm_split_footprint(cluster, &layout->split, TM_HEAD_CPU),
                    .gpu = tm_split_footprint(cluster, &layout->split, GPU),
                    .available = tm_split_head_ram(cluster, &layout->split)};
}

static int64_t in_mib(int64_t bytes) { return tm_ceil_div(bytes, MIB); }

// Returns whether everything fits, and sets `runs`.
static bool check_memory(const tm_node *node, const layout *layout, tm_warnings *warnings,
                         memory *memory) {
    const tm_profile_device *gpu = gpu_of(layout);
    const int64_t on_gpu = tm_footprint_total(&memory->gpu);
    const int64_t unpaged = tm_add(memory->host.cache, memory->host.buffers);
    const int64_t missing = tm_shortfall(&memory->host, memory->available);
    if (memory->available == INT64_MAX)
        TM_DOUBT(warnings, "the profile does not say how much memory is available, so the model is "
                           "taken to fit");
    const int64_t room = gpu ? room_on_gpu(layout) : INT64_MAX;
    if (room < 0)
        TM_DOUBT(warnings,
                 "the profile does not say how much of %s is free, so it gets only the layers that "
                 "-ngl gives it, and they are taken to fit",
                 gpu->name);
    if (room >= 0 && on_gpu > room) {
        tm_warn(warnings, "%s would need %" PRId64 " MiB, and has %" PRId64 " free; %s", gpu->name,
                in_mib(on_gpu), room / MIB,
                layout->gpu_layers > 0 ? "put fewer layers or experts on it"
                                       : "llama.cpp borrows it for prompts even with no layers");
        return false;
    }
    if (unpaged > memory->available) {
        tm_warn(warnings,
                "the cache and buffers alone need %" PRId64 " MiB, and %" PRId64
                " are available; use a shorter context or a smaller type of cache",
                in_mib(unpaged), memory->available / MIB);
        return false;
    }
    if (tm_add(unpaged, memory->host.repacked) > memory->available) {
        tm_warn(warnings, "without the plug-in, llama.cpp's repacked copy finds no room and cannot "
                          "be paged; give llama-server --no-repack");
        return false;
    }
    memory->runs = missing == 0 || tm_rate_is_known(&node->disk.sequential_read_gbps);
    if (missing > 0)
        TM_DOUBT(warnings, "%.3g GiB of weights find no room and come from the disk, %s",
                 (double)missing / GIB,
                 memory->runs ? "so these speeds are the most to hope for"
                              : "whose speed the profile does not have");
    return missing == 0;
}

static void time_phase(const tm_node *node, const layout *layout, const memory *memory,
                       tm_phase phase, double *speed, tunemul_bound *bound) {
    const double paged =
        tm_paged_bytes(layout->cluster.request, &memory->host, memory->available, phase);
    *bound = paged > 0 && !tm_rate_is_known(&node->disk.sequential_read_gbps)
                 ? TUNEMUL_BOUND_DISK
                 : TUNEMUL_BOUND_MEMORY;
    if (!memory->runs || phase.tokens == 0) return;
    const tm_cost cost = tm_split_cost(&layout->cluster, &layout->split, phase);
    if (cost.compute > cost.memory) *bound = TUNEMUL_BOUND_COMPUTE;
    if (cost.disk > cost.compute && cost.disk > cost.memory) *bound = TUNEMUL_BOUND_DISK;
    *speed = tm_cost_total(cost) > 0 ? (double)phase.tokens / tm_cost_total(cost) : 0;
}

static tunemul_status predict(const tm_node *node, const tm_request *request,
                              const tunemul_predict_options *options, tunemul_prediction *result) {
    tm_warnings warnings = {.options = options};
    layout layout;
    TM_TRY(lay_out(node, request, &warnings, &layout));
    tm_doubt_model(&warnings, request);
    tm_doubt_machine(&warnings, node);
    doubt_rates(&layout, &warnings);
    memory memory = find_memory(&layout);
    const bool fits = check_memory(node, &layout, &warnings, &memory);
    const tm_engine *cpu = &layout.holders[TM_HEAD_CPU].engine;
    const tm_rates rates = tm_main_rates(cpu);
    *result = (tunemul_prediction){.struct_size = sizeof *result,
                                   .memory_bytes = tm_host_peak(request, cpu, &memory.host),
                                   .gpu_memory_bytes = tm_footprint_total(&memory.gpu),
                                   .cache_bytes = tm_add(memory.host.cache, memory.gpu.cache),
                                   .context = request->context,
                                   .gpu_layers = layout.gpu_layers,
                                   .best_threads = tm_best_threads(rates, false),
                                   .best_batch_threads = tm_best_threads(rates, true),
                                   .fits = fits,
                                   .rough = warnings.rough};
    time_phase(node, &layout, &memory, request->prompt, &result->prompt_tps, &result->prompt_bound);
    time_phase(node, &layout, &memory, request->generation, &result->generation_tps,
               &result->generation_bound);
    return TUNEMUL_OK;
}

tunemul_status tm_predict(const tm_node *node, const tm_model *model,
                          const tunemul_predict_options *options, tunemul_prediction *prediction) {
    tm_request request;
    tunemul_status status = tm_request_open(model, options, &request);
    if (status == TUNEMUL_OK) status = predict(node, &request, options, prediction);
    tm_request_close(&request);
    return status;
}
