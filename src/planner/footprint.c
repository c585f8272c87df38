#include "planner/footprint.h"

#include "base/size.h"
#include "model/shapes.h"
#include "types/type.h"

// Measured on build 9222: its code and graphs, the plug-in's code and workspaces, and each token or
// merge of a vocabulary.
enum { PROGRAM_BYTES = 13 << 20, PLUGIN_BYTES = 5 << 20, VOCABULARY_ENTRY_BYTES = 170 };
enum { MASK_BYTES = sizeof(float) + sizeof(tm_half) };

int64_t tm_footprint_total(const tm_footprint *footprint) {
    return tm_add(tm_add(footprint->weights, footprint->repacked),
                  tm_add(footprint->cache, footprint->buffers));
}

static int64_t head_bytes(tunemul_type type, const tm_layer *layer, int64_t length) {
    return layer->kv_heads * tm_row_bytes(tm_type_find(type), length);
}

int64_t tm_token_cache_bytes(const tm_request *request, const tm_layer *layer) {
    return head_bytes(request->key_type, layer, layer->key_length) +
           (layer->is_latent ? 0 : head_bytes(request->value_type, layer, layer->value_length));
}

// A window's cache has room for one batch more.
static int64_t cells_of(const tm_layer *layer, int64_t context) {
    const int64_t wanted = layer->window ? layer->window + TM_USUAL_BATCH : context;
    return tm_round_up(tm_min(wanted, context), TM_CONTEXT_STEP);
}

static void add_to(int64_t *sum, int64_t bytes) { *sum = tm_add(*sum, bytes); }

void tm_footprint_add_layer(tm_footprint *footprint, const tm_request *request, int64_t index,
                            const tm_engine *engine, bool experts) {
    const tm_layer *layer = &request->layers[index];
    const tm_part *part = tm_request_part(request, index);
    for (size_t i = 0; layer->runs && i < part->weight_count; i++) {
        const tm_weight *weight = &part->weights[i];
        const int64_t bytes = weight->tensor->bytes;
        if (tm_is_expert_weight(weight) != experts) continue;
        if (!weight->tied || !tm_is_cpu(engine) || engine->is_remote)
            add_to(&footprint->weights, bytes);
        add_to(experts ? &footprint->experts : &footprint->dense, bytes);
        if (tm_engine_repacks(engine, weight)) add_to(&footprint->repacked, bytes);
    }
    if (!experts && layer->caches_keys)
        add_to(&footprint->cache,
               tm_mul(cells_of(layer, request->context), tm_token_cache_bytes(request, layer)));
}

int64_t tm_mask_cells(const tm_request *request, int64_t context) {
    int64_t cells[2] = {0};
    for (int64_t i = 0; i < request->parts.layer_count; i++) {
        const tm_layer *layer = &request->layers[i];
        if (layer->heads > 0) cells[layer->window > 0] = cells_of(layer, context);
    }
    return cells[0] + cells[1];
}

static int64_t activation_bytes(const tm_request *request) {
    return tm_mul(sizeof(float), request->widest);
}

static int64_t program_bytes(const tm_request *request) {
    const json_t *merges = json_object_get(request->model->metadata, TM_MERGES_KEY);
    const int64_t entries = tm_add(request->vocabulary, tm_max(0, json_integer_value(merges)));
    return tm_add(PROGRAM_BYTES, tm_mul(entries, VOCABULARY_ENTRY_BYTES));
}

tm_footprint tm_host_footprint(const tm_request *request, const tm_engine *cpu, bool computes) {
    const tm_phase *prompt = &request->prompt;
    const int64_t tokens = request->fills_context ? request->context : prompt->tokens;
    const int64_t batch = tm_clamp(tm_max(prompt->depth, tokens), 1, prompt->batch);
    const int64_t filled = prompt->depth + tm_max(tokens, request->generation.tokens);
    const int64_t mask = tm_mask_cells(request, tm_min(filled, request->context));
    const int64_t each_token = computes ? tm_add(activation_bytes(request), mask * MASK_BYTES)
                                        : tm_mul(sizeof(float), tm_add(request->width, mask));
    tm_footprint footprint = {.buffers = program_bytes(request)};
    if (cpu->plugin.device) add_to(&footprint.buffers, PLUGIN_BYTES);
    add_to(&footprint.buffers, tm_mul(batch, each_token));
    for (size_t i = 0; i < request->parts.input.weight_count; i++)
        add_to(&footprint.weights, request->parts.input.weights[i].tensor->bytes);
    return footprint;
}

tm_footprint tm_device_footprint(const tm_request *request, const tm_engine *engine,
                                 bool has_output) {
    const int64_t in_layers =
        tm_add(activation_bytes(request), tm_mask_cells(request, request->context) * MASK_BYTES);
    const int64_t in_output = tm_mul(sizeof(float), tm_add(request->vocabulary, request->width));
    const int64_t batch = tm_min(request->context, TM_USUAL_BATCH);
    const int64_t buffers = tm_mul(batch, tm_max(in_layers, has_output ? in_output : 0));
    return (tm_footprint){
        .buffers = tm_add(buffers, tm_is_cpu(engine) ? PROGRAM_BYTES + PLUGIN_BYTES : 0)};
}

// Between loading and making the context, llama.cpp unmaps the end of the file, as far back as it
// has repacked every tensor.
int64_t tm_host_peak(const tm_request *request, const tm_engine *cpu, const tm_footprint *host) {
    const tm_model *model = request->model;
    const bool tied = tm_model_is_tied(model);
    int64_t unmapped = 0;
    for (size_t i = model->tensor_count; i-- > 0;) {
        const tm_tensor *tensor = &model->tensors[i];
        const tm_weight weight = {tensor, tm_matrices_used(model, tensor, tied), false};
        if (tensor == request->parts.embedding || !tm_engine_repacks(cpu, &weight)) break;
        add_to(&unmapped, tensor->bytes);
    }
    const int64_t in_context = tm_add(host->cache, host->buffers - program_bytes(request));
    return tm_footprint_total(host) - tm_min(unmapped, in_context);
}

int64_t tm_shortfall(const tm_footprint *footprint, int64_t available) {
    const int64_t needed = tm_add(tm_add(footprint->dense, footprint->experts),
                                  tm_add(footprint->cache, footprint->buffers));
    return tm_max(0, needed - available);
}

// Experts are read least often, so the system drops them first.
double tm_paged_bytes(const tm_request *request, const tm_footprint *footprint, int64_t available,
                      tm_phase phase) {
    const int64_t missing = tm_shortfall(footprint, available);
    if (missing == 0 || phase.tokens == 0) return 0;
    const int64_t experts = tm_min(missing, footprint->experts);
    const int64_t steps = tm_ceil_div(phase.tokens, phase.batch), batch = phase.tokens / steps;
    const double share = request->expert ? tm_share_met(request->expert, (double)batch) : 0;
    return (double)steps * ((double)(missing - experts) + share * (double)experts);
}
