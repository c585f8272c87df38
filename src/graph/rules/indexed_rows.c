// Reading and writing a table's rows by index: embeddings, experts' weights, and the KV cache.
// ggml aborts on an index that is out of range. A step cannot, so it reads zeros or writes nothing.
#include "graph/copies.h"
#include "graph/rules.h"

typedef struct table {
    int64_t rows, stride;
    const tm_type *type;
    bool has_wide_indices;
    tm_row_copy copy;
} table;

// The whole of each matrix, for every index that goes with it.
static tm_operand matrices_of(tm_builder *builder, const gg_tensor *tensor) {
    tm_operand matrices = tm_rows_of(builder, tensor);
    matrices.row.bytes += (tensor->extents[1] - 1) * gg_stride(tensor, 1);
    matrices.strides[0] = 0;
    return matrices;
}

static tm_operand indices_of(tm_builder *builder, const gg_tensor *tensor) {
    return (tm_operand){{tm_span_of(builder, tensor).at, tunemul_block_bytes(tensor->type)},
                        {gg_broadcast_stride(tensor, 0), gg_broadcast_stride(tensor, 1),
                         gg_broadcast_stride(tensor, 2)}};
}

static void get_row(const void *parameters, char *const *rows) {
    const table *table = parameters;
    const int64_t index = tm_load_u32(rows[2]), length = table->copy.length;
    if (index >= table->rows) memset(rows[0], 0, (size_t)length * sizeof(float));
    else if (table->type->id == TUNEMUL_F32)
        memcpy(rows[0], rows[1] + index * table->stride, (size_t)length * sizeof(float));
    else
        table->type->decode(rows[1] + index * table->stride, length / table->type->block_values,
                            (float *)rows[0]);
}

bool tm_rule_get_rows(tm_builder *builder, tm_value *node) {
    const gg_tensor *y = node->tensor, *from = y->sources[0], *indices = y->sources[1];
    const table table = {from->extents[1], gg_stride(from, 1), tm_type_find(from->type),
                         .copy.length = from->extents[0]};
    if (!gg_uses_only(y, 2, 0) || !gg_has_float_rows(y) || !gg_has_dense_rows(from) ||
        !table.type->decode || indices->type != GG_TYPE_I32)
        return false;
    tm_step step = tm_step_over(builder, y, "get rows", get_row, &table, sizeof table);
    step.operands[0] = tm_rows_of(builder, y);
    step.operands[1] = matrices_of(builder, from);
    step.operands[2] = indices_of(builder, indices);
    tm_schedule_add_step(builder->schedule, &step);
    return true;
}

static void set_row(const void *parameters, char *const *rows) {
    const table *table = parameters;
    uint64_t index = tm_load_u32(rows[2]);
    if (table->has_wide_indices) memcpy(&index, rows[2], sizeof index);
    if (index < (uint64_t)table->rows)
        tm_copy_row(&table->copy,
                    (char *const[]){rows[0] + (int64_t)index * table->stride, rows[1]});
}

bool tm_rule_set_rows(tm_builder *builder, tm_value *node) {
    const gg_tensor *to = node->tensor, *x = to->sources[0], *indices = to->sources[1];
    table table = {to->extents[1], gg_stride(to, 1),
                   .has_wide_indices = indices->type == GG_TYPE_I64};
    for (int axis = 1; axis < 3; axis++)
        if (indices->extents[axis] != 1 && indices->extents[axis] != x->extents[axis + 1])
            return false;
    if (!gg_uses_only(to, 3, 0) || (!table.has_wide_indices && indices->type != GG_TYPE_I32) ||
        !tm_plan_row_copy(builder, to, x, &table.copy))
        return false;
    tm_step step = tm_step_over(builder, x, "set rows", set_row, &table, sizeof table);
    step.operands[0] = matrices_of(builder, to);
    step.operands[1] = tm_rows_of(builder, x);
    step.operands[2] = indices_of(builder, indices);
    tm_schedule_add_step(builder->schedule, &step);
    return true;
}
