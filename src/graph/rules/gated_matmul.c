// A feed-forward layer's gate and up matmuls, their biases and their activation, in one pass. It
// serves experts and dense layers alike.
#include "graph/matmuls.h"
#include "graph/rules.h"

// The nodes that lead to one of a GLU's two sources.
typedef struct branch {
    tm_value *product, *biased; // the second may be NULL
    tm_matmul_node matmul;
    const gg_tensor *bias;
} branch;

static bool adds_bias(const tm_value *node) {
    return tm_value_is(node, "ADD") || tm_value_is(node, "ADD_ID");
}

static bool read_bias(const tm_builder *builder, branch *branch) {
    const gg_tensor *sum = branch->biased->tensor, *product = branch->product->tensor;
    const gg_tensor *bias = branch->bias = sum->sources[1];
    return tm_value_sole_reader(branch->product) == branch->biased &&
           tm_can_read_sources(builder, branch->biased) && gg_uses_only(sum, 3, 0) &&
           sum->sources[2] == product->sources[2] && bias->type == TUNEMUL_F32 &&
           gg_is_contiguous(bias) && bias->extents[0] == product->extents[0] &&
           gg_values(bias) == bias->extents[0] * tm_product_matrices(&branch->matmul.product) &&
           (branch->matmul.of_experts || gg_values(bias) == bias->extents[0]) &&
           tm_source(builder, branch->biased, 1)->root->position < 0;
}

static bool read_branch(const tm_builder *builder, const tm_value *glu, int source,
                        branch *branch) {
    tm_value *last = tm_source(builder, glu, source);
    *branch = (struct branch){.product = last};
    if (adds_bias(last)) *branch = (struct branch){tm_source(builder, last, 0), .biased = last};
    size_t bytes;
    return last->root == last && tm_value_sole_reader(last) == glu && branch->product &&
           branch->product->computes && !branch->product->planned.is_replaced &&
           tm_can_read_sources(builder, branch->product) &&
           tm_takes_matmul(builder, branch->product, &branch->matmul) &&
           tm_source(builder, branch->product, 0)->root->position < 0 &&
           (!branch->biased || read_bias(builder, branch)) &&
           !tm_device_strategy_for(builder, &branch->matmul, &bytes);
}

static bool are_twins(const gg_tensor *a, const gg_tensor *b) {
    const gg_tensor *w = a->sources[0], *other = b->sources[0];
    return a != b && a->op == b->op && a->sources[1] == b->sources[1] &&
           a->sources[2] == b->sources[2] && w->type == other->type && gg_same_extents(w, other) &&
           memcmp(w->strides, other->strides, sizeof w->strides) == 0;
}

bool tm_rule_gated_matmul(tm_builder *builder, tm_value *node) {
    if (!builder->core->fuses_gate) return false;
    tm_value *glu = tm_value_sole_reader(node);
    if (adds_bias(glu)) glu = tm_value_sole_reader(glu);
    tm_gate_tensors tensors = {0};
    branch gate, up;
    // The result is written early, so the host's memory for it may still be in use.
    if (!tm_value_is(glu, "GLU") || glu->root != glu || !tm_value_is_private(glu) ||
        !glu->tensor->sources[1] || !tm_read_glu(builder, glu->tensor, &tensors.gating) ||
        !read_branch(builder, glu, 0, &gate) || !read_branch(builder, glu, 1, &up) ||
        !are_twins(gate.product->tensor, up.product->tensor))
        return false;
    const tm_value *later = gate.product == node ? up.product : gate.product;
    for (int i = 1; i < 3 && node->tensor->sources[i]; i++)
        if (tm_graph_touches(&builder->index, node, later, node->tensor->sources[i], true))
            return false;
    tensors.w = gate.product->tensor->sources[0];
    tensors.gate_bias = gate.bias;
    tensors.bias = up.bias;
    tensors.result = glu->tensor;
    if (later->position < node->position || !tm_add_cpu_matmul(builder, &up.matmul, &tensors))
        return false;
    tm_value *const replaced[] = {gate.product, gate.biased, up.product, up.biased, glu};
    for (size_t i = 0; i < TM_COUNT(replaced); i++)
        if (replaced[i]) replaced[i]->planned.is_replaced = true;
    return true;
}
