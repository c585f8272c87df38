// Matmuls that are so little work for each token that they are steps, and need no barrier.
#include "graph/rules.h"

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

// Fewer rows of weights than a kernel's panel, as a shared expert's gate has.
bool tm_rule_narrow_matmul(tm_builder *builder, tm_value *node) {
    const gg_tensor *y = node->tensor, *w = y->sources[0], *x = y->sources[1];
    const dots dots = {builder->kernels, w->extents[1], w->extents[0], gg_stride(w, 1)};
    if (dots.count >= TM_PANEL || gg_values(w) != dots.count * dots.length ||
        !gg_uses_only(y, 2, 1) || !gg_has_float_rows(w) || !gg_has_float_rows(x) ||
        !gg_has_float_rows(y))
        return false;
    tm_step step = tm_step_over(builder, x, "dot", take_dots, &dots, sizeof dots);
    step.row_cost *= dots.count;
    step.operands[0] = tm_rows_of(builder, y);
    step.operands[1] = tm_rows_of(builder, x);
    step.operands[2] = (tm_operand){.row = tm_span_of(builder, w)};
    tm_schedule_add_step(builder->schedule, &step);
    return true;
}
