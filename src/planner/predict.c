#include "planner/predict.h"

#include <inttypes.h>
#include <strings.h>

#include "base/size.h"
#include "machine/machine.h"
#include "planner/cost.h"
#include "planner/footprint.h"
#include "planner/threads.h"
#include "planner/warnings.h"

enum { MIB = 1 << 20, GIB = 1 << 30 };
enum { GPU_MARGIN = GIB }; // what llama.cpp's own fitting leaves free

// Layers are counted with the output. llama.cpp gives a GPU the last ones, and then takes back the
// experts of the first.
typedef struct layout {
    const tm_request *request;
    tm_engine cpu, gpu; // the second has no device if there is no GPU
    int64_t layers, gpu_layers, cpu_expert_layers;
} layout;

static bool is_gpu(const tm_profile_device *device) {
    return strcasecmp(device->kind, TM_KIND_GPU) == 0 ||
           strcasecmp(device->kind, TM_KIND_INTEGRATED_GPU) == 0;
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
        count += is_gpu(&node->devices[i]) && !strcasecmp(node->devices[i].source, TM_SOURCE_GGML);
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

static tm_place place_of(const layout *layout, int64_t index) {
    const bool on_gpu = index >= layout->layers - layout->gpu_layers;
    const tm_engine *engine = on_gpu ? &layout->gpu : &layout->cpu;
    return (tm_place){engine, index < layout->cpu_expert_layers ? &layout->cpu : engine,
                      layout->gpu.host.device ? &layout->gpu : NULL};
}

static void add_layer(const layout *layout, int64_t index, tm_footprint *host, tm_footprint *gpu) {
    const tm_place place = place_of(layout, index);
    const tm_engine *holders[] = {place.engine, place.experts};
    for (int experts = 0; experts < 2; experts++)
        tm_footprint_add_layer(holders[experts] == &layout->cpu ? host : gpu, layout->request,
                               index, holders[experts], experts);
}

static bool shares_memory(const tm_node *node, const tm_profile_device *gpu) {
    return gpu && tm_node_knows_available(node) &&
           strcasecmp(gpu->kind, TM_KIND_INTEGRATED_GPU) == 0;
}

// TM_UNKNOWN if the profile does not say.
static int64_t room_on(const tm_node *node, const tm_profile_device *gpu) {
    if (!shares_memory(node, gpu)) return gpu->free_bytes;
    return tm_min(gpu->free_bytes < 0 ? INT64_MAX : gpu->free_bytes, node->memory.available_bytes);
}

static int64_t layers_that_fit(const tm_node *node, layout trial) {
    tm_footprint host = {0}, gpu = tm_gpu_footprint(trial.request, true);
    const int64_t room = room_on(node, trial.gpu.host.device) - GPU_MARGIN;
    trial.gpu_layers = trial.layers;
    for (int64_t count = 0; count < trial.layers; count++) {
        add_layer(&trial, trial.layers - 1 - count, &host, &gpu);
        if (tm_footprint_total(&gpu) > room) return count;
    }
    return trial.layers;
}

static tunemul_status lay_out(const tm_node *node, const tm_request *request, tm_warnings *warnings,
                              layout *layout) {
    const tunemul_predict_options *options = warnings->options;
    if (options->threads < 0 || options->threads > TM_MAX_THREADS)
        return TM_FAIL(TUNEMUL_INVALID, "threads must be from 0 to %d", TM_MAX_THREADS);
    if (options->gpu_layers < TUNEMUL_LAYERS_THAT_FIT || options->cpu_expert_layers < 0)
        return TM_FAIL(TUNEMUL_INVALID, "a count of layers is negative");
    *layout = (struct layout){.request = request,
                              .layers = request->parts.layer_count + 1,
                              .cpu_expert_layers = options->cpu_expert_layers};
    TM_TRY(tm_cpu_engine(node, !options->without_plugin, options->threads, &layout->cpu));
    choose_gpu(node, warnings, &layout->gpu);
    layout->cpu.may_repack = !layout->gpu.host.device;
    if (layout->gpu.host.device)
        layout->gpu_layers = options->gpu_layers == TUNEMUL_LAYERS_THAT_FIT
                                 ? layers_that_fit(node, *layout)
                                 : tm_min(options->gpu_layers, layout->layers);
    return TUNEMUL_OK;
}

static void doubt_rates(const layout *layout, tm_warnings *warnings) {
    const int64_t first_on_gpu = layout->layers - layout->gpu_layers;
    tm_doubt_rates(warnings, layout->request, &layout->cpu, 0,
                   tm_clamp(layout->cpu_expert_layers, first_on_gpu, layout->layers));
    if (layout->gpu.host.device)
        tm_doubt_rates(warnings, layout->request, &layout->gpu, 0, layout->layers);
    if (layout->gpu_layers > 1 && layout->request->key_type != layout->request->value_type)
        TM_DOUBT(warnings, "with keys and values of two types, a GPU may leave attention to the "
                           "CPU, which is much slower; give -ctk and -ctv the same");
    const int64_t threads = warnings->options->threads,
                  most = tm_most_threads(tm_main_rates(&layout->cpu));
    if (threads > most)
        TM_DOUBT(warnings, "the profile has no rates on more than %" PRId64 " threads", most);
    else if (threads > 0 && threads < most && !tm_compares_threads(tm_main_rates(&layout->cpu)))
        TM_DOUBT(warnings, "the profile has no rates on fewer than %" PRId64 " threads", most);
}

// What is known of the memory, once the layers are placed.
typedef struct memory {
    tm_footprint host, gpu;
    int64_t available; // to the host's share
    bool runs;         // at all, if only by paging
} memory;

static memory find_memory(const tm_node *node, const layout *layout) {
    const tm_profile_device *gpu = layout->gpu.host.device;
    const bool known = tm_node_knows_available(node);
    memory memory = {.host = tm_host_footprint(layout->request, &layout->cpu, !gpu),
                     .available = known ? node->memory.available_bytes : INT64_MAX};
    if (gpu) memory.gpu = tm_gpu_footprint(layout->request, layout->gpu_layers > 0);
    for (int64_t i = 0; i < layout->layers; i++) add_layer(layout, i, &memory.host, &memory.gpu);
    if (shares_memory(node, gpu))
        memory.available = tm_max(0, memory.available - tm_footprint_total(&memory.gpu));
    return memory;
}

static int64_t in_mib(int64_t bytes) { return tm_ceil_div(bytes, MIB); }

// Returns whether everything fits, and sets `runs`.
static bool check_memory(const tm_node *node, const layout *layout, tm_warnings *warnings,
                         memory *memory) {
    const tm_profile_device *gpu = layout->gpu.host.device;
    const int64_t on_gpu = tm_footprint_total(&memory->gpu);
    const int64_t unpaged = tm_add(memory->host.cache, memory->host.buffers);
    const int64_t missing = tm_shortfall(&memory->host, memory->available);
    if (memory->available == INT64_MAX)
        TM_DOUBT(warnings, "the profile does not say how much memory is available, so the model is "
                           "taken to fit");
    const int64_t room = gpu ? room_on(node, gpu) : INT64_MAX;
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
    const double paged = tm_paged_bytes(layout->request, &memory->host, memory->available, phase);
    *bound = paged > 0 && !tm_rate_is_known(&node->disk.sequential_read_gbps)
                 ? TUNEMUL_BOUND_DISK
                 : TUNEMUL_BOUND_MEMORY;
    if (!memory->runs || phase.tokens == 0) return;
    tm_cost cost = {.disk = paged > 0 ? 1e-9 * paged / node->disk.sequential_read_gbps.median : 0};
    for (int64_t i = 0; i < layout->layers; i++)
        tm_cost_add(&cost, tm_layer_cost(layout->request, i, place_of(layout, i), phase), 1);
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
    doubt_rates(&layout, &warnings);
    memory memory = find_memory(node, &layout);
    const bool fits = check_memory(node, &layout, &warnings, &memory);
    const tm_rates rates = tm_main_rates(&layout.cpu);
    *result = (tunemul_prediction){.struct_size = sizeof *result,
                                   .memory_bytes = tm_host_peak(request, &layout.cpu, &memory.host),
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

tunemul_status tunemul_predict(const tunemul_profile *profile, const char *model,
                               const tunemul_predict_options *options,
                               tunemul_prediction *prediction) {
    if (!profile || !model || !prediction)
        return TM_FAIL(TUNEMUL_INVALID, "the profile, the model or the prediction is NULL");
    if (prediction->struct_size < sizeof *prediction)
        return TM_FAIL(TUNEMUL_INVALID, "struct_size is %zu: set it to sizeof(tunemul_prediction)",
                       prediction->struct_size);
    tunemul_predict_options own = {.struct_size = sizeof own};
    if (options) TM_TRY(tm_read_struct(&own, sizeof own, options, "tunemul_predict_options"));
    tm_model opened;
    tunemul_prediction result;
    tunemul_status status = tm_model_open(model, &opened);
    if (status == TUNEMUL_OK) status = tm_predict(&profile->nodes[0], &opened, &own, &result);
    tm_model_free(&opened);
    if (status != TUNEMUL_OK) return status;
    result.struct_size = prediction->struct_size;
    *prediction = result;
    return TUNEMUL_OK;
}
