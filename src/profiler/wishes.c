#include "profiler/wishes.h"

#include "backends/cpu/fast_types.h"
#include "base/size.h"
#include "model/layers.h"
#include "profiler/work.h"

enum { SHORTEST_SIDE = 256, LONGEST_HEAD = 1024 };

// Measured on every device. Where a model can run, the others follow, the most used first.
static const tunemul_type usual_types[] = {TUNEMUL_Q4_K, TUNEMUL_Q6_K, TUNEMUL_Q8_0,
                                           TUNEMUL_F16,  TUNEMUL_F32,  TUNEMUL_Q4_0};
static const tunemul_type common_types[] = {TUNEMUL_Q5_K,   TUNEMUL_Q5_0, TUNEMUL_MXFP4,
                                            TUNEMUL_IQ4_XS, TUNEMUL_Q3_K, TUNEMUL_BF16};

const tm_wanted_type *tm_find_wish(const tm_wishes *wishes, tunemul_type type) {
    for (size_t i = 0; i < wishes->type_count; i++)
        if (wishes->types[i].shape.type == type) return &wishes->types[i];
    return NULL;
}

static bool is_output(const tm_parts *parts, tunemul_shape shape) {
    for (size_t i = 0; i < parts->output.weight_count; i++) {
        const tm_tensor *tensor = parts->output.weights[i].tensor;
        if (tensor->sides[0] == shape.k && tensor->sides[1] == shape.n) return true;
    }
    return false;
}

// The model's heaviest. The output layer, which a prompt meets only once, is the last resort.
static tunemul_shape shape_for(tunemul_type type, const tm_model *model, const tm_parts *parts) {
    tunemul_shape found = {type, TM_USUAL_SIDE, TM_USUAL_SIDE};
    for (size_t i = 0; model && i < model->shape_count; i++) {
        const tm_model_shape *shape = &model->shapes[i];
        if (shape->shape.type != type || tm_min(shape->shape.n, shape->shape.k) < SHORTEST_SIDE)
            continue;
        found = shape->shape;
        if (shape->count > 1 || !is_output(parts, found)) break;
    }
    return found;
}

static void wish(tm_wishes *wishes, tunemul_shape shape, bool optional) {
    if (tm_find_wish(wishes, shape.type) || wishes->type_count == TM_MOST_TYPES) return;
    wishes->types[wishes->type_count++] = (tm_wanted_type){shape, optional};
    wishes->longest_side =
        tm_max(wishes->longest_side, tm_min(tm_max(shape.n, shape.k), TM_LONGEST_SIDE));
}

static bool has_experts(const tm_model *model) {
    return model && tm_model_count(model, "expert_used_count", 0, 0) > 0;
}

// Of the first layer that attends, if they are of a form that can be timed.
static tm_heads heads_of(const tm_model *model, const tm_parts *parts) {
    for (int64_t i = 0; model && i < parts->layer_count; i++) {
        const tm_layer layer = tm_model_layer(model, parts, i);
        if (layer.heads == 0 || layer.kv_heads == 0) continue;
        const int64_t length = (layer.key_length + layer.value_length) / 2;
        if (layer.heads % layer.kv_heads == 0 && length > 0 && length <= LONGEST_HEAD &&
            layer.heads * length <= TM_LONGEST_SIDE)
            return (tm_heads){layer.heads, layer.kv_heads, length};
        break;
    }
    return (tm_heads){0};
}

void tm_wishes_make(const tm_machine *machine, const tunemul_type *types, size_t count,
                    const tm_model *model, const tm_parts *parts, tm_wishes *wishes) {
    *wishes = (tm_wishes){.machine = machine,
                          .heads = heads_of(model, parts),
                          .experts = !types || has_experts(model)};
    wishes->longest_side = tm_max(TM_USUAL_SIDE, wishes->heads.count * wishes->heads.length);
    for (size_t i = 0; model && i < model->shape_count; i++)
        wish(wishes, shape_for(model->shapes[i].shape.type, model, parts), false);
    for (size_t i = 0; i < (types ? count : TM_COUNT(usual_types)); i++)
        wish(wishes, shape_for(types ? types[i] : usual_types[i], NULL, NULL), false);
    if (types) return;
    for (size_t i = 0; i < TM_COUNT(common_types); i++)
        wish(wishes, shape_for(common_types[i], NULL, NULL), true);
    for (const tm_type *const *type = tm_types; *type; type++)
        if (tm_has_fast_kernels((*type)->id))
            wish(wishes, shape_for((*type)->id, NULL, NULL), true);
}
