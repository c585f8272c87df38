// Feed-forward networks, dense or of experts.
#include <stdio.h>

#include "predict/outline/builder.h"

enum { MOST_USED = 64 };

// Kimi-K3's bounded activation is made of several operations, and so is Gemma-3n's sparse one.
static node activate(builder *b, int64_t values, node gate, node up) {
    if (gate && json_number_value(tm_model_key(b->model, "activation.situ_linear_beta")) > 0) {
        const node bounded = apply(b, gate, 0);
        return apply(b, apply(b, bounded, apply(b, gate, 0)), up);
    }
    if (gate && find(b, "altup_*")) return apply(b, up, apply(b, gate, fresh(b, 1, copy(b, gate))));
    if (gate) return fresh(b, values, gate, up);
    return values_of(b, up) > values ? fresh(b, values, view(up)) : apply(b, up, 0);
}

// Of the matrices whose names end so, such as "_shexp". 0 if the layer has none.
static node network(builder *b, const char *ending, node x, node routes) {
    char names[4][TM_NAME_BYTES];
    const char *const kinds[] = {"gate", "up", "gate_up", "down"};
    for (size_t i = 0; i < TM_COUNT(kinds); i++)
        snprintf(names[i], sizeof names[i], "ffn_%s%s", kinds[i], ending);
    const node first = b->outline->count + 1;
    const node gate = tm_outline_matmul(b, names[0], x, routes);
    const node up = either(tm_outline_matmul(b, names[1], x, routes),
                           tm_outline_matmul(b, names[2], x, routes));
    if (!up) return 0;
    for (node each = first; gate && each <= b->outline->count; each++) fuse(b, each);
    char role[2 * TM_NAME_BYTES];
    snprintf(role, sizeof role, "%s.weight", names[3]);
    const tm_weight *down = find(b, role);
    const int64_t inner = down ? tm_mul(down->used, down->tensor->sides[0]) : values_of(b, up);
    const node active = norm_if(b, "ffn_sub_norm.*", activate(b, inner, gate, up));
    return either(tm_outline_matmul(b, names[3], active, routes), active);
}

node tm_outline_experts(builder *b, const char *ending, node x, node scores) {
    // Sorting the scores takes about as long as so many passes over them.
    enum { SORTING_PASSES = 8 };
    char role[TM_NAME_BYTES];
    snprintf(role, sizeof role, ending ? "ffn_down%s.weight" : "attn_v_exps.weight", ending);
    const tm_weight *last = find(b, role);
    if (!last || last->used == 0) return 0;
    scores = apply(b, scores, 0);
    node routes = copy(b, scores);
    for (int i = 0; i < SORTING_PASSES; i++)
        routes = in_place(b, TM_OP_SCALING, values_of(b, routes), routes);
    const node weights = expand(b, apply(b, fresh(b, last->used, view(scores), view(routes)), 0));
    const bool weighs_inputs = b->architecture.weighs_inputs;
    if (weighs_inputs) x = apply(b, fresh(b, tm_mul(last->used, b->width), view(x)), weights);
    node each = ending ? network(b, ending, view(x), view(routes))
                       : multiply(b, last, view(x), view(routes));
    if (!weighs_inputs)
        each = fuse(b, in_place(b, TM_OP_SCALING, values_of(b, each), each, weights));
    node sum = fresh(b, last->tensor->sides[1], view(each));
    for (int64_t i = 2; i < tm_min(last->used, MOST_USED); i++)
        sum = apply(b, fuse(b, sum), view(each));
    return expand(b, sum);
}

static node routed_experts(builder *b, node x, node router_input) {
    if (!find(b, "ffn_down_exps.weight")) return 0;
    node scores = matmul_if(b, "ffn_gate_inp", router_input);
    if (find(b, "ffn_router_out.*")) // the router is a small network
        scores = matmul_if(b, "ffn_router_out",
                           matmul_if(b, "ffn_router_fc2", matmul_if(b, "ffn_router_fc1", scores)));
    const node narrow = either(matmul(b, "ffn_latent_down", x), matmul_if(b, "ffn_routed_down", x));
    node sum = tm_outline_experts(b, "_exps", narrow, scores);
    // GroveMoE passes the sum through smaller experts, which groups of the others share.
    sum = norm_if(b, "ffn_routed_norm.*",
                  sum_of(b, sum, tm_outline_experts(b, "_chexps", sum, scores)));
    return either(matmul(b, "ffn_latent_up", sum), matmul_if(b, "ffn_routed_up", sum));
}

node tm_outline_feed_forward(builder *b, node x, node router_input) {
    const node routed = routed_experts(b, x, router_input);
    node shared = network(b, "_shexp", x, 0);
    const node gate = matmul(b, "ffn_gate_inp_shexp", x);
    if (shared && gate) shared = in_place(b, TM_OP_SCALING, b->width, shared, gate);
    const node both = sum_of(b, routed, shared), dense = network(b, "", x, 0);
    const node all = find(b, "post_ffw_norm_1.*") ? sum_of(b, dense, both) : sum_of(b, both, dense);
    return sum_of(b, all, tm_outline_channel_mix(b, x));
}
