#include "planner/cost.h"

#include <math.h>
#include <string.h>

#include "base/size.h"
#include "planner/footprint.h"

enum {
    SMALLEST_LENT_BATCH = 32, // what ggml's GPU backends ask for
    KEY_TILE = 64,            // in a batch, attention passes over hidden keys only in whole tiles
    READ = sizeof(float),
    WRITE = sizeof(float)
};

// Some of a phase's steps, all of one size.
typedef struct steps {
    int64_t count, tokens;
} steps;

// Over the first `tokens` of a context, the sum of the keys that each sees.
static double keys_seen(const tm_layer *layer, int64_t tokens) {
    const int64_t window = layer->window ? layer->window : INT64_MAX;
    const int64_t chunks = layer->chunked ? tokens / window : 0;
    const double rising = (double)(layer->chunked ? tokens % window : tm_min(tokens, window));
    const double length = (double)window;
    const double rest = layer->chunked ? (double)chunks * length * (length + 1) / 2
                                       : ((double)tokens - rising) * length;
    return rising * (rising + 1) / 2 + rest;
}

static double mean_keys(const tm_layer *layer, tm_phase phase) {
    const int64_t end = phase.depth + phase.tokens;
    const double seen =
        (keys_seen(layer, end) - keys_seen(layer, phase.depth)) / (double)phase.tokens;
    if (tm_min(phase.batch, phase.tokens) < KEY_TILE) return seen;
    return seen + (layer->window && end > layer->window ? KEY_TILE : KEY_TILE / 2.0);
}

static const tm_engine *computing(const tm_place *place, const tm_engine *holder, int64_t tokens) {
    const bool lent = place->helper && tm_is_cpu(holder) && tokens >= SMALLEST_LENT_BATCH;
    return lent ? place->helper : holder;
}

static tm_cost upload_cost(const tm_engine *to, const tm_engine *from, double bytes) {
    const double bandwidth = to == from ? 0 : 1e9 * to->host.device->upload_gbps.median;
    return (tm_cost){.memory = bandwidth > 0 ? bytes / bandwidth : 0};
}

// Activations go to the other engine and come back, and each ends a graph.
static tm_cost crossing_cost(const tm_request *request, const tm_engine *gpu, const tm_engine *cpu,
                             int64_t tokens) {
    tm_cost cost = upload_cost(gpu, cpu, 2.0 * READ * (double)request->width * (double)tokens);
    cost.compute += 1e-6 * gpu->host.device->graph_us.median;
    return cost;
}

static bool is_named(const tm_weight *weight, const char *piece) {
    return strstr(weight->tensor->name, piece) != NULL;
}

static void add_work(tm_small_work *work, double nodes, double values, double bytes_each) {
    work->nodes += nodes;
    work->bytes += values * bytes_each;
}

// The operations that a tensor stands for, besides its product.
static void add_small_work(const tm_request *request, const tm_layer *layer,
                           const tm_weight *weight, tm_small_work *work) {
    const tm_tensor *tensor = weight->tensor;
    const double length = (double)tensor->sides[0], used = (double)weight->used;
    const double width = (double)request->width;
    if (weight->used == 0 && is_named(weight, "norm.weight")) {
        const bool of_heads = tensor->values == layer->key_length;
        const int64_t heads = is_named(weight, "attn_k") ? layer->kv_heads : layer->heads;
        add_work(work, 2, of_heads ? length * (double)heads : length, 2 * (READ + WRITE));
    } else if (weight->used == 0) {
        add_work(work, 1, length, READ + WRITE);
    } else if (is_named(weight, ".ffn_down")) { // the activation before it, and the sum after it
        add_work(work, 1, used * length, 2 * READ + WRITE);
        add_work(work, used, used * width, 2 * READ + WRITE);
        if (!tm_is_expert_weight(weight)) return;
        add_work(work, 7, used * width, READ + WRITE); // picking them, and weighing what they give
        work->weighed += used * width;
    } else if (is_named(weight, ".attn_output")) { // rotating, caching, and the sum after it
        const double kv_heads = (double)layer->kv_heads, keys = (double)layer->key_length;
        add_work(work, 2, ((double)layer->heads + kv_heads) * keys, READ + WRITE);
        add_work(work, 2, kv_heads * (keys + (double)layer->value_length), READ + WRITE);
        add_work(work, 1, width, 2 * READ + WRITE);
    }
}

static tm_cost weight_cost(const tm_request *request, int64_t index, const tm_place *place,
                           const tm_weight *weight, int64_t tokens) {
    tm_small_work work = {0};
    add_small_work(request, &request->layers[index], weight, &work);
    tm_cost cost = tm_small_cost(computing(place, place->engine, tokens), work, tokens);
    if (weight->used == 0) return cost;

    const tm_engine *holder = tm_is_expert_weight(weight) ? place->experts : place->engine;
    const tm_engine *engine = computing(place, holder, tokens);
    const double bytes = tm_share_met(weight, (double)tokens) * (double)weight->tensor->bytes;
    tm_cost_add(&cost, tm_product_cost(engine, weight, tokens), 1);
    tm_cost_add(&cost, upload_cost(engine, holder, bytes), 1);
    if (engine != place->engine && engine == holder && is_named(weight, ".ffn_down"))
        tm_cost_add(&cost, crossing_cost(request, place->engine, engine, tokens), 1);
    return cost;
}

static tm_cost attention_cost(const tm_request *request, const tm_layer *layer,
                              const tm_place *place, int64_t tokens, double keys) {
    const tm_engine *engine = computing(place, place->engine, tokens);
    tm_cost cost = tm_attention_cost(engine, request, layer, tokens, keys);
    const double bytes = keys * (double)tm_token_cache_bytes(request, layer);
    tm_cost_add(&cost, upload_cost(engine, place->engine, bytes), 1);
    return cost;
}

// After the last layer's attention, llama.cpp goes on only with the tokens whose logits it wants.
static bool is_for_outputs(const tm_request *request, int64_t index, const tm_weight *weight) {
    const int64_t last = request->parts.layer_count - 1;
    return index > last ||
           (index == last && (is_named(weight, ".ffn_") || is_named(weight, ".post_")));
}

tm_cost tm_layer_cost(const tm_request *request, int64_t index, tm_place place, tm_phase phase) {
    const tm_layer *layer = &request->layers[index];
    const tm_part *part = tm_request_part(request, index);
    const steps all[] = {{phase.tokens / phase.batch, phase.batch},
                         {phase.tokens % phase.batch > 0, phase.tokens % phase.batch}};
    tm_cost cost = {0};
    if (!layer->runs) return cost;
    for (const steps *some = all; some < all + TM_COUNT(all); some++) {
        if (some->count == 0) continue;
        const double times = (double)some->count;
        for (size_t i = 0; i < part->weight_count; i++)
            if (!is_for_outputs(request, index, &part->weights[i]))
                tm_cost_add(&cost,
                            weight_cost(request, index, &place, &part->weights[i], some->tokens),
                            times);
        if (layer->heads > 0)
            tm_cost_add(
                &cost,
                attention_cost(request, layer, &place, some->tokens, mean_keys(layer, phase)),
                times);
    }
    for (size_t i = 0; i < part->weight_count; i++)
        if (is_for_outputs(request, index, &part->weights[i]))
            tm_cost_add(&cost, weight_cost(request, index, &place, &part->weights[i], 1),
                        (double)phase.outputs);
    return cost;
}
