#include "graph/builder.h"

bool tm_can_read_sources(const tm_builder *builder, const tm_value *node) {
    const tm_ggml_host *host = builder->index.host;
    for (int i = -1; i < GG_SOURCES; i++) {
        const gg_tensor *tensor = i < 0 ? node->tensor : node->tensor->sources[i];
        if (i >= 0 && !tensor) continue;
        gg_buffer *buffer = gg_buffer_of(tensor);
        if (!tensor->data || gg_row_span(tensor) == 0 ||
            (buffer && !host->backend_buft_is_host(host->backend_buffer_get_type(buffer))))
            return false;
    }
    return true;
}

tm_span tm_span_of(tm_builder *builder, const gg_tensor *tensor) {
    if (!tensor) return (tm_span){0};
    tm_value *root = tm_graph_value(&builder->index, tensor)->root;
    if (!tm_value_is_private(root)) return (tm_span){tm_address_of(tensor->data), gg_span(tensor)};
    if (root->planned.buffer.bytes == 0)
        root->planned.buffer = tm_schedule_buffer(builder->schedule, gg_span(root->tensor));
    const int64_t offset = (const char *)tensor->data - (const char *)root->tensor->data;
    return (tm_span){tm_address_plus(root->planned.buffer.at, offset), gg_span(tensor)};
}

tm_operand tm_rows_of(tm_builder *builder, const gg_tensor *tensor) {
    if (!tensor) return (tm_operand){0};
    return (tm_operand){{tm_span_of(builder, tensor).at, gg_row_span(tensor)},
                        {gg_broadcast_stride(tensor, 1), gg_broadcast_stride(tensor, 2),
                         gg_broadcast_stride(tensor, 3)}};
}

tm_step tm_step_over(const tm_builder *builder, const gg_tensor *shape, const char *name,
                     tm_row_function *function, const void *parameters, size_t parameter_bytes) {
    return (tm_step){.name = name,
                     .function = function,
                     .parameters = parameters,
                     .parameter_bytes = parameter_bytes,
                     .extents = {shape->extents[1], shape->extents[2], shape->extents[3]},
                     .row_cost = shape->extents[0],
                     .tokens = builder->tokens};
}

void tm_share_long_rows(tm_step *step, int64_t *length) {
    enum { PIECE = 1024, LONG_ROW = 64 * PIECE };
    if (*length < LONG_ROW || *length % PIECE != 0 || step->extents[2] > 1) return;
    const int64_t pieces = *length / PIECE;
    for (tm_operand *each = step->operands; each < step->operands + TM_MOST_OPERANDS; each++) {
        const bool is_scalar = each->row.bytes <= (int64_t)sizeof(float);
        if (!is_scalar) each->row.bytes /= pieces;
        memmove(each->strides + 1, each->strides, 2 * sizeof(int64_t));
        each->strides[0] = is_scalar ? 0 : each->row.bytes;
    }
    memmove(step->extents + 1, step->extents, 2 * sizeof(int64_t));
    step->extents[0] = pieces;
    step->row_cost = *length = PIECE;
}

bool tm_add_row_step(tm_builder *builder, const tm_value *node, const char *name,
                     tm_row_function *function, tm_reach reach, float a, float b) {
    const gg_tensor *y = node->tensor, *x = y->sources[0], *z = y->sources[1];
    if (!gg_has_float_rows(y) || !gg_has_float_rows(x) || (z && !gg_has_float_rows(z)))
        return false;
    tm_row_shape shape = {x->extents[0], a, b};
    tm_step step = tm_step_over(builder, x, name, function, &shape, sizeof shape);
    step.operands[0] = tm_rows_of(builder, y);
    step.operands[1] = tm_rows_of(builder, x);
    step.operands[2] = tm_rows_of(builder, z);
    if (reach == TM_BY_VALUE) tm_share_long_rows(&step, &shape.length);
    tm_schedule_add_step(builder->schedule, &step);
    return true;
}

tm_memo *tm_memo_of(tm_builder *builder, const gg_tensor *tensor, const void *purpose,
                    size_t purpose_bytes) {
    tm_value *root = tm_graph_value(&builder->index, tensor)->root;
    int64_t view[11] = {root->planned.writes, (int64_t)(uintptr_t)tensor->data, tensor->type};
    for (int axis = 0, used = 3; axis < 4; axis++) {
        if (axis > 0 && tensor->extents[axis] == 1) continue;
        view[used++] = tensor->extents[axis];
        view[used++] = gg_stride(tensor, axis);
    }
    const size_t bytes = sizeof view + purpose_bytes;
    for (tm_memo *memo = root->planned.memos; memo; memo = memo->next)
        if (memo->key_bytes == bytes && memcmp(memo->key, view, sizeof view) == 0 &&
            memcmp(memo->key + sizeof view, purpose, purpose_bytes) == 0)
            return memo;
    tm_memo *memo = tm_arena_take(&builder->index.memory, sizeof *memo + bytes);
    builder->is_out_of_memory |= !memo;
    if (!memo) return NULL;
    *memo =
        (tm_memo){.next = root->planned.memos, .number = ++builder->memo_count, .key_bytes = bytes};
    memcpy(memo->key, view, sizeof view);
    memcpy(memo->key + sizeof view, purpose, purpose_bytes);
    return root->planned.memos = memo;
}
