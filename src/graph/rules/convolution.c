// A recurrent layer joins its remembered tokens to the new ones, convolves them, and copies the
// last few back to its cache. The joined tensor is a large transposition, so it is never made.
#include "ops/convolution.h"

#include "graph/rules.h"

typedef struct readers {
    tm_value *convolution, *copy; // the second may be NULL
} readers;

static bool find_readers(const tm_builder *builder, const tm_value *joined, readers *found) {
    for (const tm_use *use = joined->readers; use; use = use->next) {
        tm_value **place = tm_value_is(use->node, "SSM_CONV") ? &found->convolution : &found->copy;
        if (*place || !tm_can_read_sources(builder, use->node)) return false;
        *place = use->node;
    }
    return joined->is_internal && found->convolution;
}

static bool convolves(const tm_builder *builder, const tm_value *node, const gg_tensor *joined) {
    const gg_tensor *weights = node->tensor->sources[1];
    // Its result is written early, so the host's memory for it may still be in use.
    return node->tensor->sources[0] == joined && gg_uses_only(node->tensor, 2, 0) &&
           node->root == node && tm_value_is_private(node) && gg_has_float_rows(node->tensor) &&
           weights->type == TUNEMUL_F32 && gg_is_contiguous(weights) &&
           tm_source(builder, node, 1)->root->position < 0 &&
           weights->extents[0] == joined->sources[0]->extents[0] + 1 &&
           weights->extents[0] <= TM_WIDEST_CONVOLUTION;
}

static bool saves_last_tokens(const tm_builder *builder, const tm_value *copy,
                              const tm_value *joined) {
    const gg_tensor *all = joined->tensor, *old = all->sources[0];
    const gg_tensor *to = copy->tensor, *from = to->sources[0];
    const tm_span written = {tm_address_of(to->data), gg_span(to)};
    for (int i = 0; i < 2; i++)
        if (tm_spans_overlap(
                written, (tm_span){tm_address_of(all->sources[i]->data), gg_span(all->sources[i])}))
            return false;
    return tm_value_is(copy, "CPY") && gg_uses_only(to, 2, 0) && copy->root->position < 0 &&
           gg_same_extents(from, old) &&
           memcmp(from->strides, all->strides, 3 * sizeof(size_t)) == 0 &&
           from->data == (float *)all->data + all->sources[1]->extents[0] &&
           gg_has_float_rows(to) && to->extents[0] == old->extents[0] * old->extents[1] &&
           to->extents[1] == old->extents[2] &&
           !tm_graph_touches(&builder->index, joined, copy, to, false);
}

#define ACCESS(field, tensor, writes)                                                              \
    ((tm_access){offsetof(tm_convolution, field), tm_span_of(builder, tensor), writes})

bool tm_rule_convolution(tm_builder *builder, tm_value *node) {
    const gg_tensor *joined = node->tensor, *old = joined->sources[0], *x = joined->sources[1];
    readers found = {0};
    if (!gg_uses_only(joined, 2, 0) || joined->type != TUNEMUL_F32 || joined->extents[3] != 1 ||
        !gg_is_contiguous(old) || gg_stride(x, 1) != sizeof(float) ||
        !find_readers(builder, node, &found) || !convolves(builder, found.convolution, joined) ||
        (found.copy && !saves_last_tokens(builder, found.copy, node)))
        return false;
    const gg_tensor *y = found.convolution->tensor, *saved = found.copy ? found.copy->tensor : NULL;
    tm_convolution layer = {.kernels = builder->kernels,
                            .width = old->extents[0] + 1,
                            .channels = x->extents[1],
                            .tokens = x->extents[0],
                            .sequences = x->extents[2],
                            .new_stride = saved ? gg_stride(saved, 1) : 0,
                            .inputs = {.token = gg_stride(x, 0), .sequence = gg_stride(x, 2)},
                            .outputs = {.token = gg_stride(y, 1), .sequence = gg_stride(y, 2)}};
    tm_job job = tm_convolution_job(&layer, tm_schedule_workers(builder->schedule));
    const tm_access accesses[] = {
        ACCESS(outputs.data, y, TM_WRITES), ACCESS(new_states, saved, TM_WRITES),
        ACCESS(inputs.data, x, TM_READS), ACCESS(old_states, old, TM_READS),
        ACCESS(weights, y->sources[1], TM_READS)};
    memcpy(job.accesses, accesses, sizeof accesses);
    tm_schedule_add(builder->schedule, &job);
    found.convolution->planned.is_replaced = true;
    if (found.copy) found.copy->planned.is_replaced = true;
    return true;
}
