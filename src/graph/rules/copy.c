// Copies and concatenations.
#include "graph/copies.h"
#include "graph/rules.h"

// A step is a call for each row, where the host makes one for them all.
static bool is_one_move_of_short_rows(const gg_tensor *to, const gg_tensor *from) {
    enum { SHORT_ROW_BYTES = 256, MANY_ROWS = 256 };
    return to->type == from->type && gg_is_contiguous(from) && gg_is_contiguous(to) &&
           gg_row_span(from) < SHORT_ROW_BYTES && gg_values(from) > MANY_ROWS * from->extents[0];
}

bool tm_rule_copy(tm_builder *builder, tm_value *node) {
    const gg_tensor *to = node->tensor, *from = to->sources[0];
    if (!gg_uses_only(to, 2, 0)) return false;
    // With one token, a permutation often leaves the values as they lie.
    if (node->root == node && to->type == from->type && gg_is_contiguous(from) &&
        gg_is_contiguous(to) && tm_value_is_lasting(node) &&
        tm_value_is_lasting(tm_source(builder, node, 0))) {
        node->planned.buffer = tm_span_of(builder, from);
        return true;
    }
    if (is_one_move_of_short_rows(to, from)) return false;
    tm_operand rows = tm_rows_of(builder, to);
    if (!gg_same_extents(to, from)) {
        const tm_type *type = tm_type_find(to->type);
        if (!gg_is_contiguous(to) || gg_stride(to, 0) != type->block_bytes ||
            from->extents[0] % type->block_values != 0)
            return false;
        rows.strides[0] = tm_row_bytes(type, from->extents[0]);
        for (int axis = 1; axis < TM_ROW_AXES; axis++)
            rows.strides[axis] = rows.strides[axis - 1] * from->extents[axis];
    }
    return tm_add_copy(builder, to, rows, from);
}

bool tm_rule_concat(tm_builder *builder, tm_value *node) {
    const gg_tensor *y = node->tensor, *first = y->sources[0], *second = y->sources[1];
    const int axis = y->parameters[0];
    tm_row_copy copy;
    if (!gg_uses_only(y, 2, 1) || tunemul_block_values(y->type) != 1 || first->type != y->type ||
        second->type != y->type || !tm_plan_row_copy(builder, y, first, &copy) ||
        !tm_plan_row_copy(builder, y, second, &copy))
        return false;
    tm_operand rows = tm_rows_of(builder, y);
    tm_add_copy(builder, y, rows, first);
    rows.row.at = tm_address_plus(rows.row.at, first->extents[axis] * gg_stride(y, axis));
    return tm_add_copy(builder, y, rows, second);
}
