// A token's experts are each weighed, and then added up one by one. This does it in one pass.
#include "graph/rules.h"
#include "ops/mixing.h"

enum { MOST_SLOTS = 64 };

// Whether the view is one slot of every token.
static bool is_slot(const gg_tensor *view, const gg_tensor *weighed, int64_t slot) {
    return view->view_of == weighed &&
           view->data == (char *)weighed->data + slot * gg_stride(weighed, 1) &&
           view->extents[0] == weighed->extents[0] && view->extents[1] == weighed->extents[2] &&
           gg_values(view) * weighed->extents[1] == gg_values(weighed) && gg_has_float_rows(view) &&
           gg_broadcast_stride(view, 1) == gg_broadcast_stride(weighed, 2);
}

// Returns the last sum, if the node's only readers are those that add its slots in order.
static tm_value *find_sums(const tm_value *node) {
    int64_t slot = node->tensor->extents[1];
    const tm_value *later = NULL;
    for (const tm_use *use = node->readers; use; later = use->node, use = use->next) {
        const gg_tensor *sum = use->node->tensor;
        if (--slot < 1 || !tm_value_is(use->node, "ADD") || use->node->root != use->node ||
            !gg_uses_only(sum, 2, 0) || !is_slot(sum->sources[1], node->tensor, slot) ||
            (slot == 1 && !is_slot(sum->sources[0], node->tensor, 0)) ||
            (later &&
             (later->tensor->sources[0] != sum || tm_value_sole_reader(use->node) != later)))
            return NULL;
    }
    return node->is_internal && later && slot == 1 ? node->readers->node : NULL;
}

bool tm_rule_weighted_sum(tm_builder *builder, tm_value *node) {
    const gg_tensor *x = node->tensor->sources[0], *weights = node->tensor->sources[1];
    tm_value *total = find_sums(node);
    // The total is written early, so the host's memory for it may still be in use.
    if (!total || !tm_value_is_private(total) || !gg_uses_only(node->tensor, 2, 0) ||
        !gg_has_float_rows(x) || weights->type != TUNEMUL_F32 || weights->extents[0] != 1 ||
        weights->extents[1] != x->extents[1] || weights->extents[2] != x->extents[2] ||
        x->extents[1] > MOST_SLOTS || x->extents[3] != 1)
        return false;
    const tm_mixing mixing = {builder->kernels, x->extents[1],         x->extents[0],
                              gg_stride(x, 1),  gg_stride(weights, 1), .scale = 1};
    tm_step step =
        tm_step_over(builder, total->tensor, "weighted sum", tm_mix, &mixing, sizeof mixing);
    step.row_cost *= mixing.count;
    step.operands[0] = tm_rows_of(builder, total->tensor);
    for (int i = 0; i < 2; i++) {
        const gg_tensor *source = node->tensor->sources[i];
        step.operands[1 + i] =
            (tm_operand){tm_rows_of(builder, source).row, {gg_stride(source, 2)}};
        step.operands[1 + i].row.bytes += (mixing.count - 1) * gg_stride(source, 1);
    }
    tm_schedule_add_step(builder->schedule, &step);
    for (const tm_use *use = node->readers; use; use = use->next)
        use->node->planned.is_replaced = true;
    return true;
}
