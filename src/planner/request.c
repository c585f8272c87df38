#include "planner/request.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "base/text.h"
#include "machine/machine.h"

tunemul_status tm_cache_type_parse(const char *name, tunemul_type *type) {
    static const tunemul_type types[] = {TUNEMUL_F16,  TUNEMUL_F32,    TUNEMUL_BF16,   TUNEMUL_Q8_0,
                                         TUNEMUL_Q4_0, TUNEMUL_Q4_1,   TUNEMUL_IQ4_NL, TUNEMUL_Q5_0,
                                         TUNEMUL_Q5_1, TUNEMUL_F8_E4M3};
    char known[128] = "";
    for (size_t i = 0; i < TM_COUNT(types); i++) {
        *type = types[i];
        if (!name || tm_strcasecmp(name, tunemul_type_name(*type)) == 0) return TUNEMUL_OK;
        tm_append_item(known, sizeof known, tunemul_type_name(*type));
    }
    return TM_FAIL(TUNEMUL_INVALID, "llama.cpp has no cache of type '%s'; use one of %s", name,
                   known);
}

static tunemul_status read_lengths(const tunemul_predict_options *options, tm_request *request) {
    const int64_t lengths[] = {options->prompt, options->generated, options->depth,
                               options->context};
    for (size_t i = 0; i < TM_COUNT(lengths); i++)
        if (lengths[i] < 0 || lengths[i] > TM_MOST_TOKENS)
            return TM_FAIL(TUNEMUL_INVALID, "%" PRId64 " is not a count of tokens from 0 to %d",
                           lengths[i], TM_MOST_TOKENS);
    const bool usual = options->prompt == 0 && options->generated == 0;
    const int64_t prompt = usual ? TM_USUAL_PROMPT : options->prompt;
    const int64_t generated = usual ? TM_USUAL_GENERATED : options->generated;
    request->prompt = (tm_phase){options->depth, prompt, TM_USUAL_BATCH, prompt > 0};
    request->generation = (tm_phase){options->depth, generated, 1, generated};

    const int64_t needed = options->depth + tm_max(prompt, generated);
    request->context = tm_round_up(options->context ? options->context : needed, TM_CONTEXT_STEP);
    request->fills_context = options->context != 0;
    if (request->context >= needed) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_INVALID,
                   "a context of %" PRId64 " tokens cannot hold a depth of %" PRId64 " and %" PRId64
                   " more",
                   options->context, options->depth, needed - options->depth);
}

static tunemul_status check_head(int64_t length, tunemul_type type) {
    if (length % tunemul_block_values(type) == 0) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_UNSUPPORTED,
                   "llama.cpp cannot keep this model's cache in %s: its heads are %" PRId64
                   " long, which is no multiple of %" PRId64,
                   tunemul_type_name(type), length, tunemul_block_values(type));
}

// Alive at once are the feed-forward network's two inner products and its activation or, for
// experts, what each of them gives; beside the layer's input and norm.
static void survey_weights(tm_request *request) {
    for (int64_t index = 0; index < request->parts.layer_count; index++) {
        const tm_part *part = &request->parts.layers[index];
        for (size_t i = 0; i < part->weight_count; i++) {
            const tm_weight *weight = &part->weights[i];
            const int64_t *sides = weight->tensor->sides;
            if (!request->expert && weight->used > 0 && tm_is_expert_weight(weight))
                request->expert = weight;
            if (!strstr(weight->tensor->name, ".ffn_down")) continue;
            const int64_t each = tm_max(tm_mul(3, sides[0]), tm_add(sides[0], sides[1]));
            request->widest = tm_max(request->widest, tm_mul(weight->used, each));
        }
    }
    request->widest = tm_add(request->widest, tm_mul(4, request->width));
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
    request->layers = calloc((size_t)parts->layer_count + 1, sizeof *request->layers);
    if (!request->layers) return TM_OUT_OF_MEMORY();
    for (int64_t i = 0; i < parts->layer_count; i++) {
        request->layers[i] = tm_model_layer(model, parts, i);
        TM_TRY(check_head(request->layers[i].key_length, request->key_type));
        TM_TRY(check_head(request->layers[i].value_length, request->value_type));
        if (request->layers[i].heads > 0 && parts->layers[i].weight_count == 0)
            return TM_FAIL(TUNEMUL_DAMAGED,
                           "damaged: it claims %" PRId64
                           " layers, and has no tensors for layer %" PRId64,
                           parts->layer_count, i);
    }
    if (!request->layers[0].runs || request->width == 0 || request->vocabulary == 0)
        return TM_FAIL(TUNEMUL_DAMAGED, "damaged: %s",
                       request->layers[0].runs ? "its table of tokens is empty"
                                               : "all its layers only draft tokens");
    request->layers[parts->layer_count].runs = true;
    survey_weights(request);
    return TUNEMUL_OK;
}

tunemul_status tm_request_open(const tm_model *model, const tunemul_predict_options *options,
                               tm_request *request) {
    *request = (tm_request){.model = model};
    if (options->threads < 0 || options->threads > TM_MAX_THREADS)
        return TM_FAIL(TUNEMUL_INVALID, "threads must be from 0 to %d", TM_MAX_THREADS);
    TM_TRY(read_lengths(options, request));
    TM_TRY(tm_cache_type_parse(options->key_type, &request->key_type));
    TM_TRY(tm_cache_type_parse(options->value_type, &request->value_type));
    return read_model(model, request);
}

void tm_request_close(tm_request *request) {
    tm_parts_free(&request->parts);
    free(request->layers);
    *request = (tm_request){0};
}

bool tm_is_expert_weight(const tm_weight *weight) {
    const char *network = strstr(weight->tensor->name, ".ffn_");
    return network && strstr(network, "exps");
}

static bool are_alike(const tm_layer *a, const tm_layer *b) {
    return a->runs == b->runs && a->heads == b->heads && a->kv_heads == b->kv_heads &&
           a->key_length == b->key_length && a->value_length == b->value_length &&
           a->window == b->window && a->chunked == b->chunked && a->caches_keys == b->caches_keys &&
           a->is_latent == b->is_latent;
}

// What follows the layer's number.
static const char *role_of(const tm_tensor *tensor) {
    const char *number = tensor->name + strcspn(tensor->name, "0123456789");
    return number + strspn(number, "0123456789");
}

static bool have_same_weights(const tm_part *a, const tm_part *b) {
    if (a->weight_count != b->weight_count) return false;
    for (size_t i = 0; i < a->weight_count; i++) {
        const tm_tensor *one = a->weights[i].tensor, *other = b->weights[i].tensor;
        if (one->type != other->type || one->bytes != other->bytes ||
            a->weights[i].used != b->weights[i].used ||
            memcmp(one->sides, other->sides, sizeof one->sides) != 0 ||
            strcmp(role_of(one), role_of(other)) != 0)
            return false;
    }
    return true;
}

// The last layer and the output run on fewer tokens, so they have no twins.
int64_t tm_first_twin(const tm_request *request, int64_t index) {
    const tm_part *parts = request->parts.layers;
    for (int64_t i = 0; i < index && index < request->parts.layer_count - 1; i++)
        if (are_alike(&request->layers[i], &request->layers[index]) &&
            have_same_weights(&parts[i], &parts[index]))
            return i;
    return index;
}

double tm_share_met(const tm_weight *weight, double tokens) {
    if (weight->used == 0) return 0;
    return 1 - pow(1 - (double)weight->used / (double)weight->tensor->sides[2], tokens);
}
