#include "model/parts.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/size.h"
#include "base/text.h"
#include "model/shapes.h"

// Far beyond any real model: it bounds the time that a false header takes.
enum { MOST_TYPES = 64 };

// Negative for a tensor outside the layers.
static int64_t layer_of(const tm_tensor *tensor) {
    if (!tm_matches("blk.[0-9]*", tensor->name)) return -1;
    const long layer = strtol(tensor->name + strlen("blk."), NULL, 10);
    return layer < TM_MAX_LAYERS ? layer : -1;
}

const char *tm_tensor_role(const tm_tensor *tensor) {
    const char *dot = layer_of(tensor) < 0 ? NULL : strchr(tensor->name + strlen("blk."), '.');
    return dot ? dot + 1 : tensor->name;
}

static tm_part *part_of(tm_parts *parts, const tm_tensor *tensor) {
    const int64_t layer = layer_of(tensor);
    if (layer >= 0) return &parts->layers[layer];
    const bool is_output = tm_matches("output*", tensor->name) || tm_matches("cls.*", tensor->name);
    return is_output ? &parts->output : &parts->input;
}

static tunemul_status find_total(tm_part *part, tunemul_type type, tm_type_total **total) {
    for (size_t i = 0; i < part->type_count; i++) {
        *total = &part->types[i];
        if ((*total)->type == type) return TUNEMUL_OK;
    }
    if (part->type_count == MOST_TYPES)
        return TM_FAIL(TUNEMUL_DAMAGED, "damaged: a layer has over %d types", MOST_TYPES);
    tm_type_total *types = tm_grow(part->types, part->type_count, sizeof *types);
    if (!types) return TM_OUT_OF_MEMORY();
    part->types = types;
    *total = &types[part->type_count++];
    **total = (tm_type_total){.type = type};
    return TUNEMUL_OK;
}

static tunemul_status add_weight(tm_part *part, tm_weight weight) {
    tm_weight *weights = tm_grow(part->weights, part->weight_count, sizeof *weights);
    if (!weights) return TM_OUT_OF_MEMORY();
    part->weights = weights;
    weights[part->weight_count++] = weight;

    const tm_tensor *tensor = weight.tensor;
    tm_type_total *total;
    TM_TRY(find_total(part, tensor->type, &total));
    const int64_t met = tm_mul(tm_mul(weight.used, tensor->sides[0]), tensor->sides[1]);
    total->operations = tm_add(total->operations, tm_mul(2, met));
    if (weight.tied) return TUNEMUL_OK;
    total->parameters = tm_add(total->parameters, tensor->values);
    total->bytes = tm_add(total->bytes, tensor->bytes);
    return TUNEMUL_OK;
}

tunemul_status tm_model_parts(const tm_model *model, tm_parts *parts) {
    *parts = (tm_parts){0};
    int64_t layers = model->layers;
    for (size_t i = 0; i < model->tensor_count; i++)
        layers = tm_max(layers, layer_of(&model->tensors[i]) + 1);
    parts->layers = calloc((size_t)layers + 1, sizeof *parts->layers);
    if (!parts->layers) return TM_OUT_OF_MEMORY();
    parts->layer_count = layers;

    const bool tied = tm_model_is_tied(model);
    for (size_t i = 0; i < model->tensor_count; i++) {
        const tm_tensor *tensor = &model->tensors[i];
        tm_weight weight = {tensor, tm_matrices_used(model, tensor, tied), false};
        if (strcmp(tensor->name, "token_embd.weight") == 0) {
            parts->embedding = tensor;
            if (weight.used > 0)
                TM_TRY(add_weight(&parts->output, (tm_weight){tensor, weight.used, true}));
            weight.used = 0;
        }
        TM_TRY(add_weight(part_of(parts, tensor), weight));
    }
    return TUNEMUL_OK;
}

static void free_part(tm_part *part) {
    free(part->weights);
    free(part->types);
}

void tm_parts_free(tm_parts *parts) {
    free_part(&parts->input);
    free_part(&parts->output);
    for (int64_t i = 0; i < parts->layer_count; i++) free_part(&parts->layers[i]);
    free(parts->layers);
    *parts = (tm_parts){0};
}

const tm_weight *tm_part_find(const tm_part *part, const char *pattern) {
    for (size_t i = 0; i < part->weight_count; i++)
        if (tm_matches(pattern, tm_tensor_role(part->weights[i].tensor))) return &part->weights[i];
    return NULL;
}

bool tm_is_expert_weight(const tm_weight *weight) {
    const char *network = strstr(weight->tensor->name, ".ffn_");
    return network && strstr(network, "exps");
}

int64_t tm_matmul_rows(const tm_weight *weight) {
    const int64_t *sides = weight->tensor->sides;
    return tm_is_expert_weight(weight) ? sides[1] : tm_mul(sides[1], tm_max(weight->used, 1));
}
