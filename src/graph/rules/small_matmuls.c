// Matmuls that are so little work for each token that they are steps, and need no barrier.
#include "graph/rules.h"
#include "kernels/matmul.h"

enum { HINT = 1, IS_HADAMARD = 1 };

// llama.cpp rotates what goes into a quantized cache by such a matrix, and says so.
bool tm_rule_hadamard(tm_builder *builder, tm_value *node) {
    const gg_tensor *y = node->tensor, *x = y->sources[1];
    const tm_row_shape shape = {.length = x->extents[0]};
    if (y->parameters[HINT] != IS_HADAMARD || !gg_uses_only(y, 2, HINT + 1) ||
        !gg_has_float_rows(x) || !gg_has_float_rows(y) || !gg_same_extents(x, y) ||
        (shape.length & (shape.length - 1)) != 0)
        return false;
    tm_step step =
        tm_step_over(builder, x, "hadamard", builder->kernels->hadamard, &shape, sizeof shape);
    step.operands[0] = tm_rows_of(builder, y);
    step.operands[1] = tm_rows_of(builder, x);
    tm_schedule_add_step(builder->schedule, &step);
    return true;
}

typedef struct dots {
    const tm_op_kernels *kernels;
    int64_t count, length, stride;
} dots;

static void take_dots(const void *parameters, char *const *rows) {
    const dots *dots = parameters;
    for (int64_t i = 0; i < dots->count; i++)
        ((float *)rows[0])[i] = dots->kernels->dot(
            (const float *)rows[1], (const float *)(rows[2] + i * dots->stride), dots->length);
}

// A shared expert's gate has fewer rows than a kernel's panel. A router has so few panels that in
// generation most of many workers would have none, so there each of its rows is a step's row.
// With several rows and several tokens, a kernel that keeps both in registers is faster.
bool tm_rule_narrow_matmul(tm_builder *builder, tm_value *node) {
    enum { MOST_ROUTER_ROWS = 512, SHORTEST_ROW = 32 };
    const gg_tensor *y = node->tensor, *w = y->sources[0], *x = y->sources[1];
    const int64_t rows = w->extents[1];
    const bool is_router = rows >= TM_PANEL;
    if (gg_values(w) != rows * w->extents[0] || !gg_uses_only(y, 2, 1) || !gg_has_float_rows(w) ||
        !gg_has_float_rows(x) || !gg_has_float_rows(y) || w->extents[0] < SHORTEST_ROW ||
        rows > MOST_ROUTER_ROWS || (rows > 1 && gg_values(y) != rows))
        return false;
    const dots dots = {builder->kernels, is_router ? 1 : rows, w->extents[0], gg_stride(w, 1)};
    tm_step step = tm_step_over(builder, x, "dot", take_dots, &dots, sizeof dots);
    step.row_cost *= dots.count;
    step.operands[0] = tm_rows_of(builder, y);
    step.operands[1] = tm_rows_of(builder, x);
    step.operands[2] = (tm_operand){.row = tm_span_of(builder, w)};
    if (is_router) {
        step.tokens = step.extents[1] = rows;
        step.operands[0].row.bytes = step.operands[0].strides[1] = sizeof(float);
        step.operands[2].row.bytes = gg_row_span(w);
        step.operands[2].strides[1] = dots.stride;
    }
    tm_schedule_add_step(builder->schedule, &step);
    return true;
}
