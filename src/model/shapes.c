#include "model/shapes.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/size.h"
#include "base/text.h"

// The context at which attention is weighed against the weights, and a bound on a head's length.
enum { USUAL_CONTEXT = 1024, LONGEST_HEAD = 1 << 16 };

// Patterns of tensors that have rows and columns, and still are never a matmul's weights.
// clang-format off
static const char *const never_multiplied[] = {
    // Tables whose rows are looked up.
    "*token_embd.*", "*.embed_tokens.*", "*position_embd*", "*pos_embd*", "*.attn.pos_[hw]*",
    "token_types.*", "*rel_b.*", "*tid2eid*", "value_embd.*", "*_ape.*",
    // Applied value by value.
    "*.bias", "*.scale", "*norm*", "*.pos_bias_*", "*.ssm_[ad]", "*.ssm_[ad].*", "*_lerp*",
    "*.time_mix_first*", "*.time_mix_decay.*", "*.time_mix_[avw]0.*", "*.time_mix_[kr]_[ak].*",
    // Convolution kernels.
    "*conv[12]d*", "*.conv.*", "*.conv[12].*", "*[._]dw.*", "*patch_embd*", NULL};
// clang-format on

// Files drop trailing sides of 1, so that these matrices of one row look like vectors.
static const char *const single_rows[] = {"*.ffn_gate_inp_shexp.weight", "cls.weight",
                                          "cls.output.weight", NULL};

static bool matches(const char *name, const char *const *patterns) {
    for (; *patterns; patterns++)
        if (tm_matches(*patterns, name)) return true;
    return false;
}

static bool is_multiplied(const tm_tensor *tensor, bool has_output) {
    if (tensor->values == 0 || tensor->sides[3] > 1) return false; // a picture's convolution
    if (tensor->dimensions < 2) return matches(tensor->name, single_rows);
    if (strcmp(tensor->name, "token_embd.weight") == 0) return !has_output;
    return !matches(tensor->name, never_multiplied);
}

static tunemul_status add_shape(tm_model *model, tm_model_shape shape) {
    tm_model_shape *shapes = tm_grow(model->shapes, model->shape_count, sizeof *shapes);
    if (!shapes) return TM_OUT_OF_MEMORY();
    model->shapes = shapes;
    shapes[model->shape_count++] = shape;
    return TUNEMUL_OK;
}

bool tm_model_is_tied(const tm_model *model) {
    for (size_t i = 0; i < model->tensor_count; i++)
        if (strcmp(model->tensors[i].name, "output.weight") == 0) return false;
    return true;
}

int64_t tm_matrices_used(const tm_model *model, const tm_tensor *tensor, bool tied) {
    if (!is_multiplied(tensor, !tied)) return 0;
    const int64_t experts_used =
        strstr(tensor->name, "exps.") ? tm_model_count(model, "expert_used_count", 0, 0) : 0;
    return experts_used > 0 ? tm_min(experts_used, tensor->sides[2]) : tensor->sides[2];
}

static tunemul_status add_weights(tm_model *model) {
    const bool tied = tm_model_is_tied(model);
    for (size_t i = 0; i < model->tensor_count; i++) {
        const tm_tensor *tensor = &model->tensors[i];
        const int64_t matrices = tensor->sides[2], used = tm_matrices_used(model, tensor, tied);
        if (used == 0) continue;
        TM_TRY(add_shape(
            model, (tm_model_shape){.shape = {tensor->type, tensor->sides[1], tensor->sides[0]},
                                    .count = matrices,
                                    .bytes = tensor->bytes,
                                    .token_bytes =
                                        (double)tensor->bytes * (double)used / (double)matrices}));
    }
    return TUNEMUL_OK;
}

// A hybrid model may give one head count for all layers. Those that attend then show by their
// output projection. False if the model names none so.
static bool find_attending_layers(const tm_model *model, bool attends[TM_MAX_LAYERS]) {
    bool found = false;
    for (size_t i = 0; i < model->tensor_count; i++) {
        const char *name = model->tensors[i].name;
        if (!tm_matches("blk.[0-9]*.attn_output.weight", name)) continue;
        const long layer = strtol(name + strlen("blk."), NULL, 10);
        if (layer < model->layers) found = attends[layer] = true;
    }
    return found;
}

typedef enum window { FULL = 1, SLIDING = 2, EITHER = FULL | SLIDING } window;

// The pattern is a flag for each layer, or a period that ends with one layer of full attention.
static window window_of(const tm_model *model, int64_t layer) {
    static const char key[] = "attention.sliding_window_pattern";
    const int64_t pattern = tm_model_count(model, key, layer, -1);
    if (pattern < 0) return EITHER;
    if (json_is_array(tm_model_key(model, key))) return pattern ? SLIDING : FULL;
    return pattern == 0 || layer % pattern < pattern - 1 ? SLIDING : FULL;
}

static tunemul_status add_head(tm_model *model, int64_t length, bool is_key, int64_t kv_heads) {
    if (length < 1 || length > LONGEST_HEAD) return TUNEMUL_OK;
    const double head_bytes = (double)(length * USUAL_CONTEXT * tunemul_block_bytes(TUNEMUL_F16));
    return add_shape(
        model, (tm_model_shape){.shape = {TUNEMUL_F16, is_key ? 0 : length, is_key ? length : 0},
                                .count = 1,
                                .token_bytes = head_bytes * (double)kv_heads});
}

static tunemul_status add_layer_attention(tm_model *model, int64_t layer) {
    static const char *const lengths[][2] = {
        {"attention.key_length", "attention.key_length_swa"},
        {"attention.value_length", "attention.value_length_swa"}};
    const int64_t heads = tm_model_count(model, "attention.head_count", layer, 0);
    const int64_t kv_heads = tm_model_count(model, "attention.head_count_kv", layer, heads);
    if (heads == 0 || kv_heads == 0) return TUNEMUL_OK;
    const int64_t usual = tm_model_count(model, "embedding_length", layer, 0) / heads;
    const window windows = window_of(model, layer);
    for (size_t i = 0; i < TM_COUNT(lengths); i++) {
        const int64_t full = tm_model_count(model, lengths[i][0], layer, usual);
        const int64_t sliding = tm_model_count(model, lengths[i][1], layer, full);
        TM_TRY(add_head(model, windows & FULL ? full : sliding, i == 0, kv_heads));
        if (windows == EITHER && sliding != full)
            TM_TRY(add_head(model, sliding, i == 0, kv_heads));
    }
    return TUNEMUL_OK;
}

static tunemul_status add_attention(tm_model *model) {
    bool attends[TM_MAX_LAYERS] = {false};
    const bool known = find_attending_layers(model, attends);
    for (int64_t layer = 0; layer < tm_max(model->layers, 1); layer++)
        if (!known || attends[layer]) TM_TRY(add_layer_attention(model, layer));
    return TUNEMUL_OK;
}

static int by_shape(const void *a, const void *b) {
    const tunemul_shape *first = &((const tm_model_shape *)a)->shape;
    const tunemul_shape *second = &((const tm_model_shape *)b)->shape;
    if (first->type != second->type) return first->type < second->type ? -1 : 1;
    if (first->n != second->n) return first->n < second->n ? -1 : 1;
    return (first->k > second->k) - (first->k < second->k);
}

static int by_falling_weight(const void *a, const void *b) {
    const double first = ((const tm_model_shape *)a)->token_bytes;
    const double second = ((const tm_model_shape *)b)->token_bytes;
    return first > second ? -1 : first < second ? 1 : by_shape(a, b);
}

static void merge_equal_shapes(tm_model *model) {
    qsort(model->shapes, model->shape_count, sizeof *model->shapes, by_shape);
    tm_model_shape *last = model->shapes;
    for (size_t i = 1; i < model->shape_count; i++) {
        const tm_model_shape *next = &model->shapes[i];
        if (by_shape(last, next) != 0) {
            *++last = *next;
            continue;
        }
        last->count = tm_add(last->count, next->count);
        last->bytes = tm_add(last->bytes, next->bytes);
        last->token_bytes += next->token_bytes;
    }
    model->shape_count = (size_t)(last - model->shapes) + 1;
}

tunemul_status tm_model_find_shapes(tm_model *model) {
    if (model->tensor_count == 0) return TUNEMUL_OK; // a vocabulary keeps its model's metadata
    TM_TRY(add_weights(model));
    TM_TRY(add_attention(model));
    if (model->shape_count == 0) return TUNEMUL_OK;
    merge_equal_shapes(model);
    qsort(model->shapes, model->shape_count, sizeof *model->shapes, by_falling_weight);
    return TUNEMUL_OK;
}
