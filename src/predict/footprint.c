#include "predict/footprint.h"

#include "base/size.h"
#include "types/type.h"

enum { MIB = 1 << 20, FLOAT = sizeof(float) };

// Measured with ggml 1.0: llama-bench's code and graphs, what llama-server has besides, the
// plug-in's code and its workers' scratch memory, and each token or merge of a vocabulary.
enum { PROGRAM_BYTES = 13 * MIB, SERVER_BYTES = 12 * MIB, PLUGIN_BYTES = 13 * MIB };
enum { VOCABULARY_ENTRY_BYTES = 170 };

static void add_to(int64_t *sum, int64_t bytes) { *sum = tm_add(*sum, bytes); }

int64_t tm_working_bytes(const tm_footprint *footprint) {
    return tm_add(tm_add(footprint->cache, footprint->state),
                  tm_add(footprint->buffers, footprint->saved));
}

int64_t tm_footprint_total(const tm_footprint *footprint) {
    return tm_add(footprint->weights, tm_working_bytes(footprint));
}

// ---- Layers ----

static bool is_hosts(const tm_engine *engine) { return tm_is_cpu(engine) && !engine->is_remote; }

static bool can_page(const tm_request *request) {
    return request->settings.maps_file && !request->settings.locks_file;
}

static void add_weight(tm_footprint *footprint, const tm_request *request, const tm_engine *engine,
                       const tm_weight *weight) {
    const int64_t repacked = tm_repacked_bytes(engine, weight);
    const int64_t bytes = repacked ? repacked : weight->tensor->bytes;
    add_to(tm_is_expert_weight(weight) ? &footprint->experts : &footprint->dense, bytes);
    if (weight->tied && is_hosts(engine) && !repacked) return;
    add_to(&footprint->weights, bytes);
    if (repacked || !can_page(request)) add_to(&footprint->copies, bytes);
}

static int64_t index_bytes(const tm_request *request, const tm_layer *layer) {
    return tm_row_bytes(tm_type_find(request->settings.key_type), layer->index_keys) +
           tm_row_bytes(tm_type_find(request->settings.value_type), layer->index_values);
}

static int64_t cache_bytes(const tm_request *request, const tm_layer *layer) {
    const int64_t own = layer->caches_keys ? tm_token_cache_bytes(request, layer) : 0;
    int64_t bytes = tm_mul(tm_cache_cells(request, layer), own + index_bytes(request, layer));
    if (layer->compression > 0) {
        const int64_t rows = tm_ceil_div(request->slot_context, layer->compression);
        add_to(&bytes, tm_mul(tm_round_up(rows, TM_CONTEXT_STEP) * request->settings.slots,
                              tm_row_bytes(tm_type_find(request->settings.key_type),
                                           layer->compressed_length)));
    }
    return tm_mul(bytes, layer->passes);
}

// For one sequence.
static int64_t state_bytes(const tm_layer *layer) {
    return tm_mul(tm_add(layer->recurrent.history, layer->recurrent.state), layer->passes * FLOAT);
}

void tm_footprint_add_layer(tm_footprint *footprint, const tm_request *request, int64_t index,
                            const tm_engine *engine, bool experts) {
    const tm_layer *layer = &request->layers[index];
    const tm_part *part = tm_request_part(request, index);
    for (size_t i = 0; layer->passes > 0 && i < part->weight_count; i++) {
        const tm_weight *weight = &part->weights[i];
        if (tm_is_expert_weight(weight) == experts && tm_pin_of(request, weight) == TM_WITH_LAYER)
            add_weight(footprint, request, engine, weight);
    }
    if (experts) return;
    add_to(&footprint->cache, cache_bytes(request, layer));
    add_to(&footprint->state, tm_mul(state_bytes(layer), request->settings.slots));
}

void tm_footprint_add_pinned(tm_footprint *footprint, const tm_request *request,
                             const tm_engine *engine, tm_pin pin) {
    for (int64_t index = 0; request->has_pins && index <= request->parts.layer_count; index++) {
        const tm_part *part = tm_request_part(request, index);
        for (size_t i = 0; request->layers[index].passes > 0 && i < part->weight_count; i++)
            if (tm_pin_of(request, &part->weights[i]) == pin)
                add_weight(footprint, request, engine, &part->weights[i]);
    }
}

// ---- What a server keeps of old prompts ----

// A checkpoint copies what cannot be rolled back: the state, and the keys in each window.
int64_t tm_checkpoint_bytes(const tm_request *request, int64_t checkpoints) {
    // Before a full list takes another, it drops those that lie closer together than this. The
    // first stays, and so do three of the prompt at hand.
    enum { SPACING = 8192, ALWAYS_KEPT = 4 };
    const tm_settings *settings = &request->settings;
    int64_t states = 0, windows = 0;
    for (int64_t i = 0; i < request->parts.layer_count; i++) {
        const tm_layer *layer = &request->layers[i];
        const int64_t keys =
            layer->caches_keys ? tm_min(layer->window * settings->slots, request->context) : 0;
        add_to(&states, tm_mul(state_bytes(layer), settings->slots));
        add_to(&windows, tm_mul(keys * layer->passes, tm_token_cache_bytes(request, layer)));
    }
    if (states == 0 && settings->full_windows) return 0;
    const bool fills = checkpoints <= ALWAYS_KEPT + request->slot_context / SPACING;
    return tm_mul(tm_add(states, windows), fills ? checkpoints : checkpoints - 1);
}

// Without a limit in bytes, it has one in tokens: the context.
int64_t tm_prompt_cache_bytes(const tm_request *request) {
    if (request->cache_ram_mib >= 0) return request->cache_ram_mib * MIB;
    int64_t bytes = tm_checkpoint_bytes(request, request->checkpoints + 1);
    for (int64_t i = 0; i < request->parts.layer_count; i++)
        add_to(&bytes, cache_bytes(request, &request->layers[i]));
    return bytes;
}

void tm_fit_saved(const tm_request *request, int64_t room, int64_t *checkpoints,
                  int64_t *cache_ram_mib) {
    while (*checkpoints > 0 && tm_checkpoint_bytes(request, *checkpoints) > room)
        *checkpoints -= 1 + *checkpoints / TM_USUAL_CHECKPOINTS / 2;
    const int64_t left = tm_max(0, room - tm_checkpoint_bytes(request, *checkpoints)) / MIB;
    *cache_ram_mib = *cache_ram_mib < 0 ? left : tm_min(*cache_ram_mib, left);
}

// ---- Programs ----

static int64_t program_bytes(const tm_request *request, const tm_engine *cpu) {
    const json_t *merges = json_object_get(request->model->metadata, TM_MERGES_KEY);
    const int64_t entries = tm_add(request->vocabulary, tm_max(0, json_integer_value(merges)));
    return tm_add(PROGRAM_BYTES + (request->serves ? SERVER_BYTES : 0) +
                      (cpu->plugin.device ? PLUGIN_BYTES : 0),
                  tm_mul(entries, VOCABULARY_ENTRY_BYTES));
}

// The plug-in keeps the activations in a workspace of its own, and leaves the host's unwritten.
static int64_t workspace_bytes(const tm_request *request) {
    int64_t most = 0;
    for (int64_t i = 0; i <= request->parts.layer_count; i++)
        most = tm_max(most, request->phases[i][true].workspace_bytes);
    return tm_mul(most / request->settings.micro_batch, request->filled.tokens);
}

// ggml's CPU backend quantizes each matmul's input into one more buffer.
static int64_t quantized_bytes(const tm_request *request) {
    int64_t most = 0;
    const tm_outline *outline = &request->outline;
    for (const tm_op *op = outline->ops; op < outline->ops + outline->count; op++)
        if (op->kind == TM_OP_MATMUL && op->sources[0] && !op->is_late)
            most = tm_max(most, outline->ops[tm_op_source(op, 0)].values);
    return tm_mul(most / 8 * 9, request->filled.tokens);
}

static int64_t activation_bytes(const tm_request *request, const tm_engine *cpu, bool computes) {
    const tm_batch *batch = &request->filled;
    const int64_t rows = tm_mul(request->width, FLOAT * batch->tokens);
    const int64_t logits = tm_mul(request->vocabulary, FLOAT * batch->outputs);
    const int64_t masks = tm_mask_bytes(request, tm_max(batch->keys[0], batch->keys[1]));
    const int64_t inputs = tm_add(tm_add(rows, logits), tm_mul(masks, batch->tokens));
    if (!computes) return inputs;
    // Two rows of the buffer are for embeddings that are given in place of tokens.
    const int64_t hosts =
        tm_add(tm_add(tm_max(0, request->used_buffer_bytes - tm_mul(2, rows)), logits),
               quantized_bytes(request));
    if (!cpu->plugin.device) return hosts;
    const bool takes_all = !cpu->leaves_dense && request->settings.flash_attention;
    return tm_add(takes_all ? inputs : hosts, workspace_bytes(request));
}

static bool is_lazy(const tm_request *request, const tm_tensor *tensor) {
    return tm_matches("per_layer_token_embd.*", tensor->name) &&
           tensor->bytes > request->settings.lazy_from;
}

tm_footprint tm_host_footprint(const tm_request *request, const tm_engine *cpu, bool computes) {
    tm_footprint footprint = {
        .buffers = tm_add(program_bytes(request, cpu), activation_bytes(request, cpu, computes)),
        .saved = tm_add(tm_checkpoint_bytes(request, request->checkpoints),
                        tm_prompt_cache_bytes(request))};
    const tm_part *input = &request->parts.input;
    for (const tm_weight *weight = input->weights; weight < input->weights + input->weight_count;
         weight++) {
        if (is_lazy(request, weight->tensor)) continue;
        add_to(&footprint.weights, weight->tensor->bytes);
        if (!can_page(request)) add_to(&footprint.copies, weight->tensor->bytes);
    }
    tm_footprint_add_pinned(&footprint, request, cpu, TM_ON_CPU);
    return footprint;
}

tm_footprint tm_device_footprint(const tm_request *request, const tm_engine *engine,
                                 bool has_output) {
    const int64_t program = tm_add(PROGRAM_BYTES + PLUGIN_BYTES, workspace_bytes(request));
    return (tm_footprint){.buffers = tm_add(request->device_buffer_bytes[has_output],
                                            tm_is_cpu(engine) ? program : 0)};
}

// llama.cpp reads all of a mapped file in. It then unmaps what lies before the first tensor that it
// uses there and after the last, and keeps the pages between, repacked or not.
tm_resident_bytes tm_host_resident(const tm_request *request, const tm_engine *cpu,
                                   const tm_footprint *host, bool holds_all) {
    const tm_model *model = request->model;
    const tm_tensor *first = request->parts.embedding, *last = first;
    for (int64_t index = -1; index <= request->parts.layer_count; index++) {
        const tm_part *part = index < 0 ? &request->parts.input : tm_request_part(request, index);
        for (size_t i = 0;
             (index < 0 || request->layers[index].passes > 0) && i < part->weight_count; i++) {
            const tm_tensor *tensor = part->weights[i].tensor;
            if (index >= 0 && tm_repacked_bytes(cpu, &part->weights[i])) continue;
            first = tensor < first ? tensor : first;
            last = tensor > last ? tensor : last;
        }
    }
    int64_t file = 0, kept = 0;
    for (const tm_tensor *tensor = model->tensors; tensor < model->tensors + model->tensor_count;
         tensor++) {
        if (is_lazy(request, tensor)) continue;
        add_to(&file, tensor->bytes);
        if (tensor >= first && tensor <= last) add_to(&kept, tensor->bytes);
    }
    const bool maps = holds_all && can_page(request);
    const int64_t weights = maps ? tm_add(kept, host->copies) : host->weights;
    const int64_t program = program_bytes(request, cpu);
    const int64_t loading = maps ? tm_add(tm_add(file, host->copies), program) : 0;
    return (tm_resident_bytes){tm_add(tm_add(weights, program), tm_add(host->cache, host->state)),
                               tm_max(loading, tm_add(weights, tm_working_bytes(host)))};
}

// ---- Paging ----

int64_t tm_shortfall(const tm_footprint *footprint, int64_t available) {
    const int64_t weights = tm_max(tm_add(footprint->dense, footprint->experts), footprint->copies);
    return tm_max(0, tm_add(weights, tm_working_bytes(footprint)) - available);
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
