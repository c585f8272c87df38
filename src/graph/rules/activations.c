// Activation functions, plain and gated.
#include <math.h>

#include "graph/matmuls.h"
#include "graph/rules.h"
#include "ops/recurrence.h"

// Layers take these two of only a value or so for each head, which needs no vectors.
static void softplus(const void *shape, char *const *rows) {
    for (int64_t i = 0; i < ((const tm_row_shape *)shape)->length; i++)
        ((float *)rows[0])[i] = tm_softplus(((const float *)rows[1])[i]);
}

static void exponential(const void *shape, char *const *rows) {
    for (int64_t i = 0; i < ((const tm_row_shape *)shape)->length; i++)
        ((float *)rows[0])[i] = expf(((const float *)rows[1])[i]);
}

bool tm_rule_activation(tm_builder *builder, tm_value *node) {
    const tm_op_kernels *kernels = builder->kernels;
    const struct {
        const char *op, *name;
        tm_row_function *function;
    } kinds[] = {{"SILU", "silu", kernels->silu}, {"SIGMOID", "sigmoid", kernels->sigmoid},
                 {"GELU", "gelu", kernels->gelu}, {"RELU", "relu", kernels->relu},
                 {"TANH", "tanh", kernels->tanh}, {"SOFTPLUS", "softplus", softplus},
                 {"EXP", "exp", exponential}};
    const char *op = builder->index.host->unary_op_name(node->tensor->parameters[0]);
    for (size_t i = 0; i < TM_COUNT(kinds); i++)
        if (strcmp(op, kinds[i].op) == 0)
            return gg_uses_only(node->tensor, 1, 1) &&
                   tm_add_row_step(builder, node, kinds[i].name, kinds[i].function, TM_BY_VALUE, 0,
                                   0);
    return false;
}

enum { KIND, IS_SWAPPED, SLOPE, LIMIT };

bool tm_read_glu(const tm_builder *builder, const gg_tensor *node, tm_gating *gating) {
    const tm_op_kernels *kernels = builder->kernels;
    const struct {
        const char *op;
        tm_row_function *function;
        int parameters;
    } kinds[] = {{"SWIGLU", kernels->swiglu, SLOPE},
                 {"GEGLU", kernels->geglu, SLOPE},
                 {"REGLU", kernels->reglu, SLOPE},
                 {"SWIGLU_OAI", kernels->oai_swiglu, LIMIT + 1},
                 {"SWIGLU_CLAMP", kernels->clamped_swiglu, LIMIT + 1}};
    const char *op = builder->index.host->glu_op_name(node->parameters[KIND]);
    for (size_t i = 0; i < TM_COUNT(kinds); i++) {
        if (strcmp(op, kinds[i].op) != 0) continue;
        gating->activation = kinds[i].function;
        gating->parameters = (tm_row_shape){node->extents[0], gg_float_parameter(node, SLOPE),
                                            gg_float_parameter(node, LIMIT)};
        return gg_uses_only(node, 2, kinds[i].parameters) && gg_has_float_rows(node);
    }
    return false;
}

// With one source, its rows hold the gate's values and the others side by side.
bool tm_rule_glu(tm_builder *builder, tm_value *node) {
    const gg_tensor *y = node->tensor, *gate = y->sources[0];
    const gg_tensor *up = y->sources[1] ? y->sources[1] : gate;
    tm_gating glu;
    if (!tm_read_glu(builder, y, &glu) || !gg_has_float_rows(gate) || !gg_has_float_rows(up))
        return false;
    tm_step step =
        tm_step_over(builder, y, "glu", glu.activation, &glu.parameters, sizeof glu.parameters);
    step.operands[0] = tm_rows_of(builder, y);
    step.operands[1] = tm_rows_of(builder, gate);
    step.operands[2] = tm_rows_of(builder, up);
    if (!y->sources[1]) {
        tm_span *second = &step.operands[y->parameters[IS_SWAPPED] ? 1 : 2].row;
        step.operands[1].row.bytes = step.operands[2].row.bytes = gg_row_span(y);
        second->at = tm_address_plus(second->at, gg_row_span(y));
    }
    tm_schedule_add_step(builder->schedule, &step);
    return true;
}
