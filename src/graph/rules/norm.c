// A norm is a step, and so chains with the residual sum before it, and with its weights and the
// quantizing after it.
#include "graph/rules.h"

bool tm_rule_norm(tm_builder *builder, tm_value *node) {
    const tm_op_kernels *kernels = builder->kernels;
    tm_row_function *function = tm_value_is(node, "RMS_NORM")  ? kernels->rms_norm
                                : tm_value_is(node, "L2_NORM") ? kernels->l2_norm
                                                               : kernels->layer_norm;
    return gg_uses_only(node->tensor, 1, 1) &&
           tm_add_row_step(builder, node, "norm", function, TM_BY_ROW,
                           gg_float_parameter(node->tensor, 0), 0);
}
