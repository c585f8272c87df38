// In generation, a norm between two matmuls would be a phase of its own, on one worker. Each worker
// of the second can work it out instead, as it quantizes the row for itself.
#include "graph/matmuls.h"
#include "graph/rules.h"

static bool is_weight(const tm_builder *builder, const tm_value *node, int source) {
    return tm_source(builder, node, source)->root->position < 0;
}

bool tm_rule_normed_matmul(tm_builder *builder, tm_value *node) {
    tm_value *scaled = tm_value_sole_reader(node);
    if (!tm_value_is(scaled, "MUL")) return false;
    tm_value *product = tm_value_sole_reader(scaled);
    const gg_tensor *x = node->tensor->sources[0], *factors = scaled->tensor->sources[1];
    tm_matmul_node matmul;
    size_t bytes;
    // The result is written early, so the host's memory for it may still be in use.
    if (!tm_value_is(product, "MUL_MAT") || !tm_value_is_private(product) ||
        !tm_value_is(tm_source(builder, node, 0)->root, "MUL_MAT") ||
        gg_values(x) != x->extents[0] || !gg_uses_only(node->tensor, 1, 1) ||
        !gg_uses_only(scaled->tensor, 2, 0) || scaled->tensor->sources[0] != node->tensor ||
        product->tensor->sources[1] != scaled->tensor || node->root != node ||
        scaled->root != scaled || !tm_can_read_sources(builder, scaled) ||
        !tm_can_read_sources(builder, product) || !gg_has_float_rows(x) ||
        !gg_has_float_rows(factors) || !gg_same_extents(x, factors) ||
        !is_weight(builder, scaled, 1) || !is_weight(builder, product, 0) ||
        tm_graph_touches(&builder->index, node, product, factors, true) ||
        tm_graph_touches(&builder->index, node, product, product->tensor->sources[0], true) ||
        !tm_takes_matmul(builder, product, &matmul) ||
        tm_device_strategy_for(builder, &matmul, &bytes))
        return false;
    matmul.norm = node->tensor;
    if (!tm_add_cpu_matmul(builder, &matmul, NULL)) return false;
    return scaled->planned.is_replaced = product->planned.is_replaced = true;
}
