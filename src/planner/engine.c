#include "planner/engine.h"

#include <math.h>

#include "backends/cpu/fast_types.h"
#include "base/size.h"
#include "base/text.h"
#include "planner/footprint.h"
#include "planner/threads.h"
#include "types/type.h"

// ggml's BLAS backend declines a product with a shorter side.
enum { SHORTEST_FOR_BLAS = 32 };

static tm_rates rates_of(const tm_node *node, const tm_profile_device *device) {
    const tm_rates rates = {device, node->threads};
    for (const tm_type *const *type = tm_types; *type; type++)
        if (tm_rates_find(rates, (*type)->id)) return rates;
    return (tm_rates){0};
}

tunemul_status tm_cpu_engine(const tm_node *node, bool with_plugin, int64_t threads,
                             tm_engine *engine) {
    *engine = (tm_engine){
        .host = rates_of(node, tm_node_device(node, TM_SOURCE_GGML, TM_KIND_CPU)),
        .blas = rates_of(node, tm_node_device(node, TM_SOURCE_GGML, TM_KIND_ACCELERATOR)),
        .may_repack = true};
    // On a CPU that has only our portable C, the plug-in stays out.
    with_plugin &= !engine->host.device || tm_strcasecmp(node->cpu.isa, "generic") != 0;
    engine->isa = node->cpu.isa;
    if (with_plugin)
        engine->plugin = rates_of(node, tm_node_device(node, TM_SOURCE_OWN, TM_KIND_CPU));
    if (!(with_plugin ? engine->plugin : engine->host).device)
        return TM_FAIL(TUNEMUL_UNTUNED, "the profile of %s has no rates for %s", node->name,
                       with_plugin ? "tunemul's CPU kernels"
                                   : "llama.cpp's own CPU kernels; make it with --ggml DIR");
    for (int batched = 0; batched < 2; batched++) {
        const tm_rates rates = tm_main_rates(engine);
        engine->threads[batched] = threads ? threads : tm_best_threads(rates, batched);
        engine->gain[batched] = tm_thread_gain(rates, engine->threads[batched], batched);
    }
    engine->bandwidth = tm_read_bandwidth(&node->memory, engine->threads[0]);
    return TUNEMUL_OK;
}

bool tm_gpu_engine(const tm_node *node, const tm_profile_device *device, tm_engine *engine) {
    *engine = (tm_engine){.host = rates_of(node, device),
                          .gain = {1, 1},
                          .bandwidth = 1e9 * device->read_gbps.median};
    return engine->host.device != NULL;
}

static bool plugin_takes(const tm_engine *engine, tunemul_type type) {
    return engine->plugin.device && (tm_has_fast_kernels(type) || !engine->host.device);
}

static bool plugin_attends(const tm_engine *engine, tunemul_type type) {
    return engine->plugin.device && (tm_type_find(type)->decode || !engine->host.device);
}

bool tm_engine_knows_weights(const tm_engine *engine, tunemul_type type) {
    return tm_rates_find(plugin_takes(engine, type) ? engine->plugin : engine->host, type) != NULL;
}

bool tm_engine_knows_batch(const tm_engine *engine, tunemul_type type, bool batched) {
    return tm_rates_have_batch(plugin_takes(engine, type) ? engine->plugin : engine->host, type,
                               batched);
}

bool tm_engine_knows_cache(const tm_engine *engine, tunemul_type type) {
    return tm_rates_have_attention(plugin_attends(engine, type) ? engine->plugin : engine->host,
                                   type);
}

bool tm_engine_repacks(const tm_engine *engine, const tm_weight *weight) {
    const tunemul_type type = weight->tensor->type;
    if (!engine->may_repack || weight->used == 0 || plugin_takes(engine, type)) return false;
    const tm_device_rate *rate = tm_rates_find(engine->host, type);
    return rate && rate->repacked;
}

// Time counts as the memory's for as long as reading the bytes would take.
static tm_cost split_time(const tm_engine *engine, double seconds, double bytes) {
    const double memory = engine->bandwidth > 0 ? fmin(seconds, bytes / engine->bandwidth) : 0;
    return (tm_cost){.compute = seconds - memory, .memory = memory};
}

// A probe repeats one node, whereas in a model the weights have pushed each node's code and
// operands out of the CPU's caches.
static double node_seconds(const tm_engine *engine, tm_rates rates) {
    static const double cold_us = 1.5;
    const double us = rates.device->node_us.median;
    return 1e-6 * (us > 0 && tm_is_cpu(engine) ? us + cold_us : us);
}

static tm_rates rates_for(const tm_engine *engine, const tm_weight *weight, int64_t tokens) {
    const tm_tensor *tensor = weight->tensor;
    if (plugin_takes(engine, tensor->type)) return engine->plugin;
    const bool large =
        tm_min(tokens, tm_min(tensor->sides[0], tensor->sides[1])) >= SHORTEST_FOR_BLAS;
    const bool to_blas = large && !tm_is_expert_weight(weight) &&
                         !tm_engine_repacks(engine, weight) &&
                         tm_rates_find(engine->blas, tensor->type);
    return to_blas ? engine->blas : engine->host;
}

tm_cost tm_product_cost(const tm_engine *engine, const tm_weight *weight, int64_t tokens) {
    const tm_tensor *tensor = weight->tensor;
    const tm_rates rates = rates_for(engine, weight, tokens);
    const double size = (double)tensor->bytes / (double)tensor->values;
    const tunemul_type type = tm_rates_stand_in(rates, tensor->type, size);
    const double share = tm_share_met(weight, (double)tokens);
    const double rows =
        fmax(1, (double)tokens * (double)weight->used / (share * (double)tensor->sides[2]));
    double each = tm_weight_seconds(rates, type, rows, tm_is_expert_weight(weight));
    if (type != tensor->type && tokens == 1)
        each *= size * (double)tunemul_block_values(type) / (double)tunemul_block_bytes(type);
    const double seconds = each * share * (double)tensor->values / engine->gain[tokens > 1];
    const double start = rates.device == engine->plugin.device ? 0 : node_seconds(engine, rates);
    return split_time(engine, start + seconds, share * (double)tensor->bytes);
}

// An unmeasured type of cache goes by one that takes the same path through the kernels.
static double key_seconds(const tm_engine *engine, tunemul_type type, bool on_plugin,
                          const tm_layer *layer, int64_t tokens) {
    const tm_rates rates = on_plugin ? engine->plugin : engine->host;
    const tunemul_type choices[] = {
        type, tunemul_block_values(type) > 1 ? TUNEMUL_Q8_0 : TUNEMUL_F16, TUNEMUL_F16};
    for (size_t i = 0; i < TM_COUNT(choices); i++)
        if (tm_rates_have_attention(rates, choices[i]))
            return tm_key_seconds(rates, choices[i], layer, (double)tokens);
    // Each head then multiplies by its keys and values as it would by weights.
    const double weights = (double)(layer->heads * (layer->key_length + layer->value_length));
    return weights * tm_weight_seconds(rates, tm_rates_stand_in(rates, TUNEMUL_F16, 2),
                                       (double)tokens, false);
}

tm_cost tm_attention_cost(const tm_engine *engine, const tm_request *request, const tm_layer *layer,
                          int64_t tokens, double keys) {
    const tunemul_type value_type = layer->is_latent ? request->key_type : request->value_type;
    const bool on_plugin =
        plugin_attends(engine, request->key_type) && plugin_attends(engine, value_type);
    const double by_keys = key_seconds(engine, request->key_type, on_plugin, layer, tokens);
    const double by_values = key_seconds(engine, value_type, on_plugin, layer, tokens);
    // ggml's quick path for batches needs both in one type, so the slower decides.
    const double each = on_plugin ? (by_keys + by_values) / 2 : fmax(by_keys, by_values);
    const double seconds = each * keys / engine->gain[tokens > 1];
    return split_time(engine, seconds + node_seconds(engine, tm_main_rates(engine)),
                      keys * (double)tm_token_cache_bytes(request, layer));
}

// The probe's operands stay in a CPU's caches, whereas a model's come from memory. There a third of
// the traffic is lines that are fetched only to be overwritten.
static double small_bandwidth(const tm_engine *engine, tm_rates rates) {
    const double measured = 1e9 * rates.device->elementwise_gbps.median * engine->gain[1];
    const double in_memory = engine->bandwidth * 2 / 3;
    if (measured == 0 || in_memory == 0) return measured + in_memory;
    return tm_is_cpu(engine) ? fmin(measured, in_memory) : measured;
}

tm_cost tm_small_cost(const tm_engine *engine, tm_small_work work, int64_t tokens) {
    static const double weighed_value_seconds = 4e-9; // on one thread
    const tm_rates rates = engine->host.device ? engine->host : engine->plugin;
    const double bandwidth = small_bandwidth(engine, rates), node = node_seconds(engine, rates);
    double seconds = work.nodes * node;
    if (bandwidth > 0) seconds += (double)tokens * work.bytes / bandwidth;
    if (tm_is_cpu(engine) && !engine->plugin.device)
        seconds += (double)tokens * work.weighed * weighed_value_seconds /
                   (double)engine->threads[tokens > 1];
    return (tm_cost){.compute = seconds};
}
