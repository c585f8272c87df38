#include "predict/cost.h"

#include <math.h>

#include "base/size.h"
#include "types/type.h"

enum {
    SMALLEST_LENT_BATCH = 32, // what ggml's GPU backends ask for
    KEY_TILE = 64,            // in a batch, attention passes over hidden keys only in whole tiles
    LARGE_BATCH = 512,
    FLOAT = sizeof(float)
};

// Measured on llama.cpp. A probe repeats one node, whereas in a model the weights have pushed each
// node's code and operands out of the CPU's caches. The second is on one thread.
static const double cold_node_seconds = 1.5e-6, scaled_value_seconds = 3.5e-9;

// One batch of one layer.
typedef struct step {
    const tm_request *request;
    const tm_layer *layer;
    int64_t index;
    const tm_place *place;
    int64_t tokens;
    double keys, depth; // on average: those that a token sees, and the tokens before it
} step;

// ---- Operations ----

// Time counts as the memory's for as long as reading the bytes would take.
static tm_cost split_time(const tm_engine *engine, double seconds, double bytes) {
    const double memory = engine->bandwidth > 0 ? fmin(seconds, bytes / engine->bandwidth) : 0;
    return (tm_cost){.compute = seconds - memory, .memory = memory};
}

static double node_seconds(const tm_engine *engine, tm_rates rates) {
    const double seconds = 1e-6 * rates.device->node_us.median;
    return seconds > 0 && tm_is_cpu(engine) ? seconds + cold_node_seconds : seconds;
}

static double matrix_seconds(tm_rates rates, const tm_weight *weight, double rows) {
    const tm_tensor *tensor = weight->tensor;
    const double size = (double)tensor->bytes / (double)tensor->values;
    const tunemul_type type = tm_rates_stand_in(rates, tensor->type, size);
    const double own_size = (double)tunemul_block_bytes(type) / (double)tunemul_block_values(type);
    const double scale = type != tensor->type && rows <= 1 ? size / own_size : 1;
    return scale * tm_weight_seconds(rates, weight, type, rows) * (double)tensor->values;
}

// As for weights of F16 in a matrix of these sides.
static double float_seconds(tm_rates rates, int64_t n, int64_t k, double rows) {
    const tm_tensor tensor = {
        .type = TUNEMUL_F16, .sides = {tm_max(k, 1), tm_max(n, 1)}, .values = 1, .bytes = 2};
    return (double)n * (double)k * matrix_seconds(rates, &(tm_weight){&tensor, 1, false}, rows);
}

static tm_cost matmul_cost(const tm_engine *engine, const tm_weight *weight, int64_t tokens) {
    const tm_tensor *tensor = weight->tensor;
    const double share = tm_share_met(weight, (double)tokens);
    const double rows =
        fmax(1, (double)tokens * (double)weight->used / (share * (double)tensor->sides[2]));
    const double seconds =
        share * matrix_seconds(tm_matmul_rates(engine, weight, tokens), weight, rows);
    return split_time(engine, seconds / engine->gain[tokens > 1], share * (double)tensor->bytes);
}

// An unmeasured type of cache goes by one that takes the same path through the kernels.
static double key_seconds(const step *step, tm_rates rates, tunemul_type type,
                          const tm_layer *layer) {
    const tunemul_type choices[] = {
        type, tunemul_block_values(type) > 1 ? TUNEMUL_Q8_0 : TUNEMUL_F16, TUNEMUL_F16};
    for (size_t i = 0; i < TM_COUNT(choices) && step->request->settings.flash_attention; i++)
        if (tm_rates_have_attention(rates, choices[i]))
            return tm_key_seconds(rates, choices[i], layer, (double)step->tokens);
    // Each head then multiplies by its keys and values as it would by weights.
    return (double)layer->heads *
           float_seconds(rates, 1, layer->key_length + layer->value_length, (double)step->tokens);
}

// In a prompt the plug-in expands a latent cache into each head's keys and values, if that is less
// work than the two matmuls that it spares and attention on the cache itself.
static double latent_seconds(const step *step, const tm_engine *engine, double absorbed) {
    const tm_part *part = tm_request_part(step->request, step->index);
    const tm_weight *keys = tm_part_find(part, "attn_k_b.weight"),
                    *values = tm_part_find(part, "attn_v_b.weight");
    if (!keys || !values || !keys->used || !values->used || !engine->plugin.device ||
        engine->leaves_dense || step->tokens < KEY_TILE)
        return absorbed;
    const tm_layer expanded = tm_expanded_layer(part, step->layer);
    const double tokens = (double)step->tokens, cached = step->keys + tokens / 2;
    const double spared = matrix_seconds(engine->plugin, keys, tokens) +
                          matrix_seconds(engine->plugin, values, tokens);
    const double expanding =
        matrix_seconds(engine->plugin, values, cached) +
        (double)step->layer->heads *
            float_seconds(engine->plugin, keys->tensor->sides[0], keys->tensor->sides[1], cached);
    return fmin(absorbed, step->keys * key_seconds(step, engine->plugin, TUNEMUL_F16, &expanded) +
                              expanding - spared);
}

static tm_cost attention_cost(const step *step, const tm_engine *engine) {
    const tm_layer *layer = step->layer;
    const tunemul_type key_type = step->request->settings.key_type;
    const tunemul_type value_type =
        layer->is_latent ? key_type : step->request->settings.value_type;
    const tm_rates of_keys = tm_attention_rates(engine, key_type);
    const bool is_ours = of_keys.device == engine->plugin.device &&
                         of_keys.device == tm_attention_rates(engine, value_type).device;
    const tm_rates rates = is_ours ? engine->plugin : engine->host;
    const double by_keys = key_seconds(step, rates, key_type, layer),
                 by_values = key_seconds(step, rates, value_type, layer);
    // ggml's quick path for batches needs both in one type, so the slower decides.
    const double seconds =
        step->keys * (is_ours ? (by_keys + by_values) / 2 : fmax(by_keys, by_values));
    return split_time(engine,
                      latent_seconds(step, engine, seconds) / engine->gain[step->tokens > 1],
                      step->keys * (double)tm_token_cache_bytes(step->request, layer));
}

// No profile measures an indexer, so its heads are taken to multiply by the keys as by weights.
// ggml's has no tiles, and scores the hidden keys of a batch too.
static tm_cost indexer_cost(const step *step, const tm_engine *engine, const tm_op *op) {
    static const double untiled_share = 0.35; // Heuristic, from one model: of its matmuls' rate
    const int64_t values = step->request->outline.ops[tm_op_source(op, 0)].values;
    const bool is_untiled = tm_is_cpu(engine) && !engine->plugin.device;
    const double hidden = is_untiled ? (double)tm_max(step->tokens, TM_CONTEXT_STEP) / 2 : 0;
    const double keys = (step->depth + hidden) / (double)tm_max(op->compression, 1);
    const double each = float_seconds(tm_main_rates(engine), 1, values, LARGE_BATCH) / LARGE_BATCH;
    return (tm_cost){.compute = keys * (double)step->tokens * each /
                                (is_untiled ? untiled_share : 1) / engine->gain[step->tokens > 1]};
}

// Without a rate, each token is taken to read and write the state as a matmul reads floats.
static tm_cost recurrence_cost(const step *step, const tm_engine *engine) {
    const tm_recurrent *own = &step->layer->recurrent;
    const tm_rates rates = tm_recurrence_rates(engine, own);
    double seconds = tm_recurrence_seconds(rates, own, (double)step->tokens);
    if (seconds == 0)
        seconds =
            2 * (double)step->tokens * float_seconds(rates, own->heads * own->rows, own->length, 1);
    return split_time(engine, seconds / engine->gain[step->tokens > 1], FLOAT * (double)own->state);
}

// The probe's four operations pass over their rows ten times. Its operands stay in a CPU's caches,
// whereas a model's may come from memory, where a third of the traffic is lines that are fetched
// only to be overwritten.
static double value_seconds(const tm_engine *engine) {
    const tm_rates rates = engine->host.device ? engine->host : engine->plugin;
    const double measured = 1e9 * rates.device->elementwise_gbps.median * engine->gain[1];
    const double in_memory = tm_is_cpu(engine) || measured == 0 ? engine->bandwidth * 2 / 3 : 0;
    const double bandwidth =
        measured > 0 && in_memory > 0 ? fmin(measured, in_memory) : measured + in_memory;
    return bandwidth > 0 ? 2.5 * FLOAT / bandwidth : 0;
}

// The plug-in takes a token through a chain of them while it is in the cache, so only those that
// write new memory cost the whole of that. The host's matmuls, if it keeps any, break the chains.
static tm_cost rows_cost(const step *step, const tm_engine *engine, const tm_op *op) {
    static const double chained_share = 0.3;
    double each = value_seconds(engine);
    const bool is_chained = !engine->leaves_dense && (op->is_fused || op->may_overwrite);
    if (engine->plugin.device) each *= is_chained ? chained_share : 1;
    else if (op->kind == TM_OP_SCALING && tm_is_cpu(engine))
        each = scaled_value_seconds / (double)engine->threads[step->tokens > 1];
    return (tm_cost){.compute = each * (double)op->values * (double)step->tokens};
}

// ---- Devices ----

static const tm_engine *computing(const step *step, const tm_engine *holder) {
    const bool is_lent =
        step->place->helper && holder == step->place->cpu && step->tokens >= SMALLEST_LENT_BATCH;
    return is_lent ? step->place->helper : holder;
}

static const tm_engine *holder_of(const step *step, const tm_weight *weight) {
    const tm_place *place = step->place;
    const tm_pin pin = tm_pin_of(step->request, weight);
    if (pin == TM_ON_CPU || (place->has_experts_on_cpu && tm_is_expert_weight(weight)))
        return place->cpu;
    return pin == TM_ON_GPU && place->helper ? place->helper : place->engine;
}

static tm_cost upload_cost(const tm_engine *to, const tm_engine *from, double bytes) {
    const double bandwidth = to == from ? 0 : 1e9 * to->host.device->upload_gbps.median;
    return (tm_cost){.memory = bandwidth > 0 ? bytes / bandwidth : 0};
}

// Activations go to the other engine and come back, and each way ends a graph. A network's matrices
// follow each other there, so only its last pays.
static tm_cost crossing_cost(const step *step, const tm_op *op, const tm_engine *layers,
                             const tm_engine *other) {
    const tm_link_speed *link = step->place->link;
    const char *role = tm_tensor_role(op->weight->tensor);
    if (other == layers || tm_matches("ffn_up*", role) ||
        (tm_matches("ffn_gate*", role) && !tm_matches("ffn_gate_inp*", role)))
        return (tm_cost){0};
    const double bytes =
        FLOAT * (double)step->tokens * ((double)step->request->width + (double)op->values);
    if (link) return (tm_cost){.link = link->latency + bytes / link->bandwidth};
    const tm_engine *gpu = tm_is_cpu(layers) ? other : layers;
    tm_cost cost = upload_cost(gpu, NULL, bytes);
    cost.compute += 1e-6 * gpu->host.device->graph_us.median;
    return cost;
}

static tm_cost op_cost(const step *step, const tm_op *op) {
    const tm_engine *holder = op->weight ? holder_of(step, op->weight) : step->place->engine;
    const tm_engine *engine = computing(step, holder);
    tm_cost cost = {0};
    if (op->kind == TM_OP_MATMUL && op->weight) {
        const double bytes =
            tm_share_met(op->weight, (double)step->tokens) * (double)op->weight->tensor->bytes;
        cost = matmul_cost(engine, op->weight, step->tokens);
        tm_cost_add(&cost, upload_cost(engine, holder, bytes), 1);
        tm_cost_add(&cost, crossing_cost(step, op, computing(step, step->place->engine), engine),
                    1);
    } else if (op->kind == TM_OP_ATTENTION) {
        cost = attention_cost(step, engine);
        tm_cost_add(
            &cost,
            upload_cost(engine, holder,
                        step->keys * (double)tm_token_cache_bytes(step->request, step->layer)),
            1);
    } else if (op->kind == TM_OP_INDEXER) {
        cost = indexer_cost(step, engine, op);
    } else if (op->kind == TM_OP_RECURRENCE) {
        cost = recurrence_cost(step, engine);
    } else if (op->kind == TM_OP_ROWS || op->kind == TM_OP_SCALING) {
        cost = rows_cost(step, engine, op);
    }
    // ggml's threads meet after every node, and the plug-in's after every phase.
    if (!engine->plugin.device) cost.compute += node_seconds(engine, engine->host);
    return cost;
}

// ---- Layers ----

// Over the first `tokens` of a context, the sum of the keys that each sees.
static double keys_seen(const tm_layer *layer, int64_t tokens) {
    const int64_t window = layer->window ? layer->window : INT64_MAX;
    const int64_t chunks = layer->is_chunked ? tokens / window : 0;
    const double rising = (double)(layer->is_chunked ? tokens % window : tm_min(tokens, window));
    const double length = (double)window, all = (double)tokens;
    const double rest =
        layer->is_chunked ? (double)chunks * length * (length + 1) / 2 : (all - rising) * length;
    const double compressed = layer->compression ? all * all / 2 / (double)layer->compression : 0;
    return rising * (rising + 1) / 2 + rest + compressed;
}

// Without flash attention, every key of a batch is computed, hidden or not.
static double mean_keys(const tm_request *request, const tm_layer *layer, tm_phase phase) {
    const int64_t end = phase.depth + phase.tokens, batch = tm_min(phase.batch, phase.tokens);
    const double seen =
        (keys_seen(layer, end) - keys_seen(layer, phase.depth)) / (double)phase.tokens;
    if (!request->settings.flash_attention)
        return seen + (double)tm_max(batch, TM_CONTEXT_STEP) / 2;
    if (batch < KEY_TILE) return seen;
    return seen + (layer->window && end > layer->window ? KEY_TILE : KEY_TILE / 2.0);
}

static tm_cost step_cost(const step *step, bool is_late) {
    const tm_outline *outline = &step->request->outline;
    const tm_engine *engine = computing(step, step->place->engine);
    tm_cost cost = {0};
    bool runs = false;
    for (int32_t i = outline->firsts[step->index]; i < outline->firsts[step->index + 1]; i++) {
        const tm_op *op = &outline->ops[i];
        if (!op->is_reached || op->kind == TM_OP_INPUT || op->is_late != is_late) continue;
        tm_cost_add(&cost, op_cost(step, op), 1);
        runs = true;
    }
    const tm_phases *phases = step->request->phases[step->index];
    if (runs && engine->plugin.device &&
        is_late == outline->ops[outline->firsts[step->index]].is_late)
        cost.compute +=
            (double)phases[step->tokens > 1].count * node_seconds(engine, engine->plugin);
    return cost;
}

tm_cost tm_layer_cost(const tm_request *request, int64_t index, tm_place place, tm_phase phase) {
    const tm_layer *layer = &request->layers[index];
    tm_cost cost = {0};
    if (phase.tokens == 0) return cost;
    step step = {request,
                 layer,
                 index,
                 &place,
                 .keys = mean_keys(request, layer, phase),
                 .depth = (double)phase.depth + (double)phase.tokens / 2};
    // Whole batches, the rest, and then each token whose logits are wanted.
    const int64_t tokens[] = {phase.batch, phase.tokens % phase.batch, 1};
    const int64_t counts[] = {phase.tokens / phase.batch, tokens[1] > 0, phase.outputs};
    for (size_t i = 0; i < TM_COUNT(tokens); i++) {
        step.tokens = tokens[i];
        if (counts[i] > 0)
            tm_cost_add(&cost, step_cost(&step, i == 2), (double)(counts[i] * layer->passes));
    }
    return cost;
}
