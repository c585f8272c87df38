// Operations on each value by itself.
#include "graph/rules.h"

// ggml also repeats an operand that has several but fewer, which no layer needs.
static bool is_broadcast_over(const gg_tensor *z, const gg_tensor *x) {
    for (int axis = 0; axis < 4; axis++)
        if (z->extents[axis] != 1 && z->extents[axis] != x->extents[axis]) return false;
    return true;
}

bool tm_rule_arithmetic(tm_builder *builder, tm_value *node) {
    const tm_op_kernels *kernels = builder->kernels;
    const struct {
        const char *op, *name;
        tm_row_function *by_row, *by_scalar;
    } kinds[] = {{"ADD", "add", kernels->add, kernels->add_scalar},
                 {"SUB", "subtract", kernels->subtract, kernels->subtract_scalar},
                 {"MUL", "multiply", kernels->multiply, kernels->multiply_scalar},
                 {"DIV", "divide", kernels->divide, kernels->divide_scalar}};
    size_t i = 0;
    while (!tm_value_is(node, kinds[i].op)) i++;
    const gg_tensor *z = node->tensor->sources[1];
    return gg_uses_only(node->tensor, 2, 0) && is_broadcast_over(z, node->tensor) &&
           tm_add_row_step(builder, node, kinds[i].name,
                           z->extents[0] == 1 ? kinds[i].by_scalar : kinds[i].by_row, TM_BY_VALUE,
                           0, 0);
}

bool tm_rule_with_constants(tm_builder *builder, tm_value *node) {
    const tm_op_kernels *kernels = builder->kernels;
    const float a = gg_float_parameter(node->tensor, 0), b = gg_float_parameter(node->tensor, 1);
    if (tm_value_is(node, "SQR"))
        return gg_uses_only(node->tensor, 1, 0) &&
               tm_add_row_step(builder, node, "square", kernels->square, TM_BY_VALUE, 0, 0);
    const bool scales = tm_value_is(node, "SCALE");
    return gg_uses_only(node->tensor, 1, 2) &&
           tm_add_row_step(builder, node, scales ? "scale" : "clamp",
                           scales ? kernels->scale : kernels->clamp, TM_BY_VALUE, a, b);
}

static void fill(const void *parameters, char *const *rows) {
    const tm_row_shape shape = *(const tm_row_shape *)parameters;
    for (int64_t i = 0; i < shape.length; i++) ((float *)rows[0])[i] = shape.a;
}

bool tm_rule_fill(tm_builder *builder, tm_value *node) {
    return gg_uses_only(node->tensor, 1, 1) &&
           tm_add_row_step(builder, node, "fill", fill, TM_BY_VALUE,
                           gg_float_parameter(node->tensor, 0), 0);
}
