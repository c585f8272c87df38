#include "predict/request.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "model/architectures.h"
#include "predict/regex.h"
#include "types/type.h"

// For a model that does not say what it was trained on, and for a plan.
enum { USUAL_CONTEXT = 4096 };

// ---- The context ----

static int64_t streams_of(const tm_settings *settings) {
    return settings->unified ? 1 : settings->slots;
}

int64_t tm_context_step(const tm_request *request) {
    return TM_CONTEXT_STEP * streams_of(&request->settings);
}

int64_t tm_trained_context(const tm_request *request) {
    const int64_t trained = tm_model_count(request->model, "context_length", 0, USUAL_CONTEXT);
    const int64_t streams = request->settings.fits_context ? streams_of(&request->settings) : 1;
    return tm_clamp(tm_mul(trained, streams), 1, TM_MOST_TOKENS);
}

// A window's cache has room for one batch more.
static int64_t stream_cells(const tm_request *request, const tm_layer *layer, int64_t used) {
    const tm_settings *settings = &request->settings;
    const int64_t sharers = settings->unified && !layer->has_own_slots ? settings->slots : 1;
    const int64_t wanted = layer->window && !settings->full_windows
                               ? layer->window * sharers + request->reserved.tokens
                               : used;
    return tm_round_up(tm_min(wanted, used), TM_CONTEXT_STEP);
}

int64_t tm_cache_cells(const tm_request *request, const tm_layer *layer) {
    return stream_cells(request, layer, request->slot_context) *
           (layer->has_own_slots ? request->settings.slots : streams_of(&request->settings));
}

int64_t tm_token_cache_bytes(const tm_request *request, const tm_layer *layer) {
    const tm_type *keys = tm_type_find(request->settings.key_type);
    const tm_type *values = tm_type_find(request->settings.value_type);
    const int64_t value_length = layer->is_latent ? 0 : layer->value_length;
    return tm_row_bytes(keys, layer->kv_heads * layer->key_length) +
           tm_row_bytes(values, layer->kv_heads * value_length);
}

// A model without a cache sees only the tokens of the batch.
static tm_batch with_keys(const tm_request *request, tm_batch batch, int64_t used) {
    for (int64_t i = 0; i < request->parts.layer_count; i++) {
        const tm_layer *layer = &request->layers[i];
        if (layer->heads == 0) continue;
        batch.keys[layer->window ? TM_WINDOW : TM_CONTEXT] =
            layer->sees_batch_only ? tm_round_up(request->reserved.tokens, TM_CONTEXT_STEP)
                                   : stream_cells(request, layer, used);
        if (layer->compression > 0) batch.keys[TM_CONTEXT] = used;
    }
    return batch;
}

int64_t tm_mask_bytes(const tm_request *request, int64_t used) {
    const tm_batch batch = with_keys(request, (tm_batch){0}, used);
    const int64_t each = request->settings.flash_attention ? sizeof(tm_half) : sizeof(float);
    return (batch.keys[TM_CONTEXT] + batch.keys[TM_WINDOW]) * each;
}

// Heuristic: where the outline is a guess, twice as much is enough for each of llama.cpp's models,
// or three times with several residual streams or without flash attention.
static int64_t buffer_bytes(const tm_request *request, tm_batch batch, bool is_hosts,
                            bool has_output) {
    const tm_outline *outline = &request->outline;
    const int32_t end = outline->firsts[request->parts.layer_count + has_output];
    const bool has_streams = tm_model_count(request->model, "hyper_connection.count", 0, 0) > 1;
    const int64_t times = !outline->unplaced                                  ? 1
                          : has_streams || !request->settings.flash_attention ? 3
                                                                              : 2;
    return tm_mul(tm_compute_buffer_bytes(outline, end, batch, is_hosts, request->offsets), times);
}

void tm_request_set_context(tm_request *request, int64_t context) {
    const tm_settings *settings = &request->settings;
    const int64_t streams = streams_of(settings), slots = settings->slots;
    const int64_t tokens = tm_min(settings->micro_batch, context);
    request->slot_context =
        tm_round_up(tm_round_up(context, TM_CONTEXT_STEP) / streams, TM_CONTEXT_STEP);
    request->context = request->slot_context * streams;
    request->prompt.batch = tokens;
    // llama-bench reserves logits for every token, and a server for every slot.
    request->reserved =
        (tm_batch){tokens, request->serves ? tm_min(slots, tokens) : tokens, .sequences = slots};
    request->reserved = with_keys(request, request->reserved, request->slot_context);

    const bool fills = request->serves || settings->context != TM_NOT_GIVEN;
    const int64_t longest = tm_max(settings->depth, settings->prompt);
    const int64_t used = settings->depth + tm_max(settings->prompt, settings->generated);
    request->filled =
        with_keys(request,
                  (tm_batch){fills ? tokens : tm_clamp(longest, 1, tokens), tm_min(slots, tokens),
                             .sequences = slots},
                  fills ? request->slot_context : tm_min(used, request->slot_context));

    request->host_buffer_bytes = buffer_bytes(request, request->reserved, true, true);
    request->used_buffer_bytes = buffer_bytes(request, request->filled, true, true);
    for (int output = 0; output < 2; output++)
        request->device_buffer_bytes[output] =
            buffer_bytes(request, request->reserved, false, output);
}

static tunemul_status choose_context(tm_request *request) {
    const tm_settings *settings = &request->settings;
    const int64_t needed = settings->depth + tm_max(settings->prompt, settings->generated);
    int64_t context = settings->context;
    if (context == 0 || (context == TM_NOT_GIVEN && settings->is_server))
        context = tm_trained_context(request);
    else if (context == TM_NOT_GIVEN)
        context = tm_max(needed,
                         request->serves ? tm_min(tm_trained_context(request), USUAL_CONTEXT) : 0);
    tm_request_set_context(request, context);
    // A server's memory does not depend on the usual prompt, which a small slot need not hold.
    if (request->slot_context >= needed || (settings->is_server && settings->depth == 0))
        return TUNEMUL_OK;
    return TM_FAIL(
        TUNEMUL_INVALID,
        "a context of %" PRId64 " tokens%s cannot hold a depth of %" PRId64 " and %" PRId64 " more",
        request->slot_context, request->slot_context < request->context ? " for each slot" : "",
        settings->depth, needed - settings->depth);
}

// ---- The model ----

static tunemul_status check_head(int64_t length, tunemul_type type) {
    if (length % tunemul_block_values(type) == 0) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_UNSUPPORTED,
                   "llama.cpp cannot keep this model's cache in %s: its heads are %" PRId64
                   " long, which is no multiple of %" PRId64,
                   tunemul_type_name(type), length, tunemul_block_values(type));
}

static tunemul_status read_layers(tm_request *request) {
    const tm_parts *parts = &request->parts;
    for (int64_t i = 0; i < parts->layer_count; i++) {
        const tm_layer *layer = &request->layers[i];
        request->layers[i] = tm_model_layer(request->model, parts, i);
        TM_TRY(check_head(layer->key_length, request->settings.key_type));
        TM_TRY(check_head(layer->value_length, request->settings.value_type));
        // Deci leaves some layers out altogether, and says so.
        if (layer->passes > 0 && parts->layers[i].weight_count == 0 &&
            tm_model_count(request->model, "attention.head_count", i, 1) > 0)
            return TM_FAIL(TUNEMUL_DAMAGED,
                           "damaged: it claims %" PRId64
                           " layers, and has no tensors for layer %" PRId64,
                           parts->layer_count, i);
        if (!request->expert && layer->passes > 0)
            request->expert = tm_part_find(&parts->layers[i], "ffn_*exps.weight");
    }
    if (request->expert && request->expert->used == 0) request->expert = NULL;
    request->layers[parts->layer_count].passes = 1;
    if (request->layers[0].passes > 0 && request->width > 0 && request->vocabulary > 0)
        return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_DAMAGED, "damaged: %s",
                   request->layers[0].passes ? "its table of tokens is empty"
                                             : "all its layers only draft tokens");
}

static tunemul_status make_outline(tm_request *request) {
    tm_outline *outline = &request->outline;
    TM_TRY(tm_outline_model(request->model, &request->parts, request->layers, &request->settings,
                            outline));
    request->offsets = calloc((size_t)outline->count, sizeof *request->offsets);
    if (!request->offsets) return TM_OUT_OF_MEMORY();
    for (int64_t i = 0; i <= request->parts.layer_count; i++) {
        TM_TRY(tm_outline_phases(outline, i, 1, &request->phases[i][false]));
        TM_TRY(tm_outline_phases(outline, i, request->settings.micro_batch,
                                 &request->phases[i][true]));
    }
    return TUNEMUL_OK;
}

static tunemul_status read_model(const tm_model *model, tm_request *request) {
    tm_parts *parts = &request->parts;
    TM_TRY(tm_model_parts(model, parts));
    if (!parts->embedding || parts->layer_count == 0 || parts->layers[0].weight_count == 0)
        return TM_FAIL(TUNEMUL_UNSUPPORTED,
                       "this is no whole language model: it has no %s, as in an adapter, a "
                       "vocabulary or a projector",
                       parts->embedding ? "layers" : "table of tokens");
    request->width = parts->embedding->sides[0];
    request->vocabulary = parts->embedding->sides[1];
    const size_t count = (size_t)parts->layer_count + 1;
    request->layers = calloc(count, sizeof *request->layers);
    request->phases = calloc(count, sizeof *request->phases);
    request->pins = calloc(model->tensor_count, sizeof *request->pins);
    if (!request->layers || !request->phases || !request->pins) return TM_OUT_OF_MEMORY();
    TM_TRY(read_layers(request));
    return make_outline(request);
}

// ---- Weights that are placed by name ----

// An item is PATTERN=BUFFER. The first that matches a tensor decides.
static tunemul_status pin_by_item(tm_request *request, const char *item, const char *end) {
    const char *equals = memchr(item, '=', (size_t)(end - item));
    if (!equals || equals + 1 == end)
        return TM_FAIL(TUNEMUL_INVALID, "'%.*s' is not PATTERN=BUFFER, such as exps=CPU",
                       (int)(end - item), item);
    char buffer[TM_NAME_BYTES];
    snprintf(buffer, sizeof buffer, "%.*s", (int)(end - equals - 1), equals + 1);
    const tm_pin pin = tm_strcasecmp(buffer, "CPU") == 0 ? TM_ON_CPU : TM_ON_GPU;
    for (size_t i = 0; i < request->model->tensor_count; i++) {
        bool found;
        TM_TRY(tm_regex_search(item, equals, request->model->tensors[i].name, &found));
        if (found && request->pins[i] == TM_WITH_LAYER) request->pins[i] = (uint8_t)pin;
    }
    return TUNEMUL_OK;
}

static tunemul_status pin_weights(tm_request *request) {
    const tm_settings *settings = &request->settings;
    for (size_t i = 0; i < settings->override_count; i++) {
        for (const char *item = settings->overrides[i], *end; *item; item = end + (*end == ',')) {
            end = item + strcspn(item, ",");
            if (pin_by_item(request, item, end) != TUNEMUL_OK)
                return TM_FAIL(TUNEMUL_INVALID, "--override-tensor: %s", tunemul_last_error());
        }
    }
    for (int64_t i = 0; i < tm_min(settings->cpu_expert_layers, request->parts.layer_count); i++) {
        const tm_part *part = &request->parts.layers[i];
        for (const tm_weight *weight = part->weights; weight < part->weights + part->weight_count;
             weight++)
            if (tm_is_expert_weight(weight) && tm_pin_of(request, weight) == TM_WITH_LAYER)
                request->pins[weight->tensor - request->model->tensors] = TM_ON_CPU;
    }
    request->has_pins = settings->override_count > 0 || settings->cpu_expert_layers > 0;
    return TUNEMUL_OK;
}

// ---- The whole request ----

tunemul_status tm_request_open(const tm_model *model, const tunemul_predict_options *options,
                               bool for_plan, tm_request *request) {
    *request = (tm_request){.model = model};
    const tm_settings *settings = &request->settings;
    TM_TRY(tm_settings_read(options, &request->settings));
    request->serves = for_plan || settings->is_server;
    request->prompt =
        (tm_phase){settings->depth, settings->prompt, .outputs = settings->prompt > 0};
    request->generation = (tm_phase){settings->depth, settings->generated, 1, settings->generated};
    request->checkpoints = settings->checkpoints != TM_NOT_GIVEN ? settings->checkpoints
                           : settings->is_server                 ? TM_USUAL_CHECKPOINTS
                                                                 : 0;
    request->cache_ram_mib = settings->cache_ram_mib != TM_NOT_GIVEN ? settings->cache_ram_mib
                             : settings->is_server                   ? TM_USUAL_CACHE_RAM_MIB
                                                                     : 0;
    if (tm_architecture_of(model->architecture, model->layers).has_no_flash_attention)
        request->settings.flash_attention = false;
    TM_TRY(read_model(model, request));
    TM_TRY(pin_weights(request));
    return choose_context(request);
}

void tm_request_close(tm_request *request) {
    tm_outline_free(&request->outline);
    tm_parts_free(&request->parts);
    free(request->layers);
    free(request->offsets);
    free(request->phases);
    free(request->pins);
    *request = (tm_request){0};
}

static bool are_twins(const tm_request *request, int64_t first, int64_t second) {
    const tm_part *a = &request->parts.layers[first], *b = &request->parts.layers[second];
    const tm_outline *outline = &request->outline;
    const int32_t *firsts = outline->firsts;
    // The last layers run on fewer tokens.
    if (a->weight_count != b->weight_count ||
        tm_op_count(outline, first) != tm_op_count(outline, second) ||
        outline->ops[firsts[second + 1] - 1].is_late ||
        memcmp(&request->layers[first], &request->layers[second], sizeof(tm_layer)) != 0)
        return false;
    for (size_t i = 0; i < a->weight_count; i++) {
        const tm_tensor *one = a->weights[i].tensor, *other = b->weights[i].tensor;
        if (one->type != other->type || one->bytes != other->bytes ||
            a->weights[i].used != b->weights[i].used ||
            tm_pin_of(request, &a->weights[i]) != tm_pin_of(request, &b->weights[i]) ||
            memcmp(one->sides, other->sides, sizeof one->sides) != 0 ||
            strcmp(tm_tensor_role(one), tm_tensor_role(other)) != 0)
            return false;
    }
    return true;
}

int64_t tm_first_twin(const tm_request *request, int64_t index) {
    for (int64_t i = 0; i < index && index < request->parts.layer_count; i++)
        if (are_twins(request, i, index)) return i;
    return index;
}

double tm_share_met(const tm_weight *weight, double tokens) {
    if (weight->used == 0) return 0;
    return 1 - pow(1 - (double)weight->used / (double)weight->tensor->sides[2], tokens);
}
