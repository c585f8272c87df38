// How a mixture's router chooses and weighs its experts, and the experts' biases.
#include "graph/rules.h"

bool tm_rule_softmax(tm_builder *builder, tm_value *node) {
    return gg_uses_only(node->tensor, 1, 1) &&
           tm_add_row_step(builder, node, "softmax", builder->kernels->softmax, TM_BY_ROW,
                           gg_float_parameter(node->tensor, 0), 0);
}

bool tm_rule_sum_rows(tm_builder *builder, tm_value *node) {
    return gg_uses_only(node->tensor, 1, 0) &&
           tm_add_row_step(builder, node, "sum", builder->kernels->sum, TM_BY_ROW, 0, 0);
}

typedef struct selection {
    int64_t length, count;
} selection;

// Of equal values the earlier comes first.
static void select_largest(const void *parameters, char *const *rows) {
    const selection wanted = *(const selection *)parameters;
    const float *x = (const float *)rows[1];
    int32_t *best = (int32_t *)rows[0];
    for (int32_t i = 0; i < wanted.length; i++) {
        int64_t place = tm_min(i, wanted.count);
        for (; place > 0 && x[i] > x[best[place - 1]]; place--)
            if (place < wanted.count) best[place] = best[place - 1];
        if (place < wanted.count) best[place] = i;
    }
}

// A sort from the largest down, of which only the first few are looked at.
bool tm_rule_top_k(tm_builder *builder, tm_value *node) {
    enum { DESCENDING = 1, MOST_SELECTED = 64 };
    const gg_tensor *order = node->tensor, *x = order->sources[0];
    selection wanted = {x->extents[0], 0};
    for (const tm_use *use = node->uses; use; use = use->next) {
        const gg_tensor *view = use->node->tensor;
        if (!tm_value_is(use->node, "VIEW") || view->data != order->data ||
            memcmp(view->strides, order->strides, sizeof view->strides) != 0)
            return false;
        wanted.count = tm_max(wanted.count, view->extents[0]);
    }
    if (!node->is_internal || order->parameters[0] != DESCENDING || !gg_uses_only(order, 1, 1) ||
        !gg_has_float_rows(x) || wanted.count > tm_min(MOST_SELECTED, wanted.length) ||
        wanted.length > INT32_MAX)
        return false;
    tm_step step = tm_step_over(builder, x, "top-k", select_largest, &wanted, sizeof wanted);
    step.operands[0] = tm_rows_of(builder, order);
    step.operands[1] = tm_rows_of(builder, x);
    tm_schedule_add_step(builder->schedule, &step);
    return true;
}

typedef struct biases {
    tm_row_shape shape;
    tm_row_function *add;
    int64_t count, stride;
} biases;

static void add_bias(const void *parameters, char *const *rows) {
    const biases *table = parameters;
    const int64_t expert = tm_load_u32(rows[3]);
    if (expert < table->count)
        table->add(&table->shape,
                   (char *const[]){rows[0], rows[1], rows[2] + expert * table->stride});
    else memmove(rows[0], rows[1], (size_t)table->shape.length * sizeof(float));
}

bool tm_rule_expert_bias(tm_builder *builder, tm_value *node) {
    const gg_tensor *y = node->tensor, *x = y->sources[0], *all = y->sources[1],
                    *ids = y->sources[2];
    if (!gg_uses_only(y, 3, 0) || !gg_has_float_rows(y) || !gg_has_float_rows(x) ||
        !gg_has_float_rows(all) || ids->type != GG_TYPE_I32)
        return false;
    const biases table = {
        {.length = y->extents[0]}, builder->kernels->add, all->extents[1], gg_stride(all, 1)};
    tm_step step = tm_step_over(builder, y, "bias", add_bias, &table, sizeof table);
    step.operands[0] = tm_rows_of(builder, y);
    step.operands[1] = tm_rows_of(builder, x);
    step.operands[2] = (tm_operand){.row = tm_span_of(builder, all)};
    step.operands[3] = (tm_operand){{tm_span_of(builder, ids).at, sizeof(int32_t)},
                                    {gg_stride(ids, 0), gg_stride(ids, 1)}};
    tm_schedule_add_step(builder->schedule, &step);
    return true;
}
