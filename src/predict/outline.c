#include "predict/outline.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/size.h"

typedef int32_t node; // as in a tm_op's sources

typedef struct builder {
    const tm_part *part;
    const tm_layer *layer;
    const tm_settings *settings;
    int64_t width;
    tm_outline *outline;
    bool is_late, is_out_of_memory;
} builder;

static node add(builder *b, tm_op op) {
    tm_outline *outline = b->outline;
    tm_op *ops = tm_grow(outline->ops, (size_t)outline->count, sizeof *ops);
    b->is_out_of_memory |= !ops;
    if (!ops) return 0;
    outline->ops = ops;
    op.is_late = b->is_late;
    ops[outline->count] = op;
    return ++outline->count;
}

static int64_t values_of(const builder *b, node x) {
    return x ? b->outline->ops[abs(x) - 1].values : 0;
}

static node view(node x) { return -abs(x); }
static const tm_weight *find(const builder *b, const char *role) {
    return tm_part_find(b->part, role);
}

static node fuse(const builder *b, node x) {
    if (x) b->outline->ops[abs(x) - 1].is_fused = true;
    return x;
}

// `z` may be 0.
static node fresh(builder *b, int64_t values, node x, node z) {
    return add(b, (tm_op){TM_OP_ROWS, .sources = {x, z}, .values = values});
}

static node in_place(builder *b, tm_op_kind kind, int64_t values, node x, node z) {
    return add(b, (tm_op){kind, .sources = {x, z}, .values = values, .may_overwrite = true});
}

static node apply(builder *b, node x, node z) {
    return in_place(b, TM_OP_ROWS, values_of(b, x), x, z);
}
static node norm_of(builder *b, int64_t values, node x) {
    return apply(b, in_place(b, TM_OP_ROWS, values, x, 0), 0);
}
static node norm(builder *b, node x) { return norm_of(b, values_of(b, x), x); }
static node norm_if(builder *b, const char *role, node x) { return find(b, role) ? norm(b, x) : x; }

static void store(builder *b, int64_t values, node x) {
    add(b, (tm_op){TM_OP_ROWS, .sources = {view(x)}, .values = values, .is_stored = true});
}

static node multiply(builder *b, const tm_weight *weight, node x, node routes) {
    const int64_t values = tm_mul(weight->used, weight->tensor->sides[1]);
    return add(b, (tm_op){TM_OP_MATMUL, weight, {x, routes}, .values = values});
}

// With its bias. 0 if the layer has no such matrix.
static node routed_matmul(builder *b, const char *name, node x, node routes) {
    char role[TM_NAME_BYTES];
    snprintf(role, sizeof role, "%s.weight", name);
    const tm_weight *weight = find(b, role);
    if (!weight || weight->used == 0) return 0;
    const node product = multiply(b, weight, x, routes);
    snprintf(role, sizeof role, "%s.bias", name);
    return find(b, role) ? apply(b, product, 0) : product;
}

static node matmul(builder *b, const char *name, node x) { return routed_matmul(b, name, x, 0); }
static node either(node x, node otherwise) { return x ? x : otherwise; }
static node matmul_if(builder *b, const char *name, node x) {
    return either(matmul(b, name, x), x);
}

// ---- Attention ----

// llama.cpp rotates what goes into a quantized cache, and the queries with it.
static node rotate_for(builder *b, tunemul_type type, int64_t values, node x) {
    const bool rotates = tunemul_block_values(type) > 1 && b->layer->key_length % 64 == 0;
    return rotates ? fresh(b, values, view(x), 0) : x;
}

// Sparse attention scores every key, and makes a mask of the best.
static node choose_keys(builder *b, node x) {
    if (!b->layer->index_keys) return 0;
    node queries = x;
    for (const tm_weight *weight = b->part->weights;
         weight < b->part->weights + b->part->weight_count; weight++) {
        const char *role = tm_tensor_role(weight->tensor);
        const node product =
            weight->used && tm_matches("indexer*", role) ? multiply(b, weight, x, 0) : 0;
        if (product && tm_matches("indexer.*q[_.]*", role)) queries = product;
    }
    const int64_t values = values_of(b, queries);
    const node rotated = fresh(b, values, fresh(b, values, view(queries), 0), 0);
    const node scores = add(b, (tm_op){TM_OP_PART, .sources = {rotated}, .key_values = 1});
    return add(b, (tm_op){TM_OP_PART, .sources = {scores}, .key_values = 0.5});
}

static node attend(builder *b, node queries, node x) {
    const tm_layer *layer = b->layer;
    const tm_op op = {TM_OP_ATTENTION, .sources = {view(queries), choose_keys(b, x)},
                      .values = layer->heads * layer->value_length};
    if (b->settings->flash_attention) return add(b, op);
    const node scores = add(b, (tm_op){TM_OP_PART, .sources = {op.sources[0], op.sources[1]},
                                       .key_values = (double)layer->heads});
    const node heads = add(b, (tm_op){TM_OP_ATTENTION, .sources = {scores}, .values = op.values});
    return layer->is_latent ? heads : fresh(b, op.values, view(heads), 0);
}

static node latent_attention(builder *b, node x) {
    const tm_layer *layer = b->layer;
    const int64_t rotated = tm_max(0, layer->key_length - layer->value_length);
    const node low = matmul(b, "attn_q_a", x);
    const node queries = low ? matmul(b, "attn_q_b", norm(b, low)) : matmul(b, "attn_q", x);
    const node absorbed = matmul(b, "attn_k_b", view(queries));
    const node joined = fresh(b, layer->heads * layer->key_length, view(absorbed),
                              fresh(b, layer->heads * rotated, view(queries), 0));
    const node keys = either(matmul(b, "attn_kv_a_mqa", x), matmul(b, "attn_kv", x));
    const node normed = norm_of(b, layer->value_length, view(keys));
    store(b, layer->key_length,
          fresh(b, layer->key_length, normed, fresh(b, rotated, view(keys), 0)));
    const node heads = matmul_if(b, "attn_v_b", view(attend(b, joined, x)));
    return fresh(b, values_of(b, heads), view(heads), 0);
}

// The norm and the rotation of queries or keys.
static node position(builder *b, const char *norm_role, int64_t values, node x) {
    const node rows = find(b, norm_role) ? norm_of(b, values, view(x)) : view(x);
    return rotate_for(b, b->settings->key_type, values, in_place(b, TM_OP_ROWS, values, rows, 0));
}

static node grouped_attention(builder *b, node x) {
    const tm_layer *layer = b->layer;
    const int64_t query_values = layer->heads * layer->key_length;
    const int64_t head_values = layer->heads * layer->value_length;
    const int64_t key_values = layer->kv_heads * layer->key_length;
    const int64_t value_values = layer->kv_heads * layer->value_length;
    const tunemul_type value_type = b->settings->value_type;
    const node all = matmul(b, "attn_qkv", x), projected = either(matmul(b, "attn_q", x), all);
    const node queries = position(b, "attn_q_norm.*", query_values, projected);
    if (!layer->reads_other_cache) {
        const node raw_keys = either(matmul(b, "attn_k", x), all);
        const node keys = position(b, "attn_k_norm.*", key_values, raw_keys);
        const node values = either(matmul(b, "attn_v", x), raw_keys);
        const node rotated = rotate_for(b, value_type, value_values, values);
        store(b, key_values, keys);
        store(b, value_values, rotated);
    }
    const node heads = rotate_for(b, value_type, head_values, attend(b, queries, x));
    if (!all && values_of(b, projected) == 2 * query_values) // half of it is a gate
        return apply(b, view(heads), apply(b, fresh(b, head_values, view(projected), 0), 0));
    return heads;
}

static node attention(builder *b, node x) {
    node heads = b->layer->is_latent ? latent_attention(b, x) : grouped_attention(b, x);
    const node gate = matmul(b, "attn_gate", x);
    if (gate) heads = apply(b, view(heads), apply(b, gate, 0));
    return matmul_if(b, "attn_output", view(norm_if(b, "attn_sub_norm.*", heads)));
}

// ---- Recurrent layers ----

static node gathered(builder *b, int64_t values) {
    return add(b, (tm_op){TM_OP_PART, .state_values = values, .is_fused = true});
}

// The new tokens, transposed behind those that the layer remembers. Without a recurrence whose rate
// includes them, this and the convolution each count as one slow pass.
static node join(builder *b, tm_op_kind kind, node history, node x) {
    const tm_recurrent *own = &b->layer->recurrent;
    return add(b, (tm_op){kind, .sources = {history, view(x)}, .values = own->channels,
                          .state_values = own->history, .is_fused = true});
}

static node convolve(builder *b, tm_op_kind kind, node joined) {
    return add(b, (tm_op){kind, .sources = {joined}, .values = b->layer->recurrent.channels});
}

static node recur(builder *b, node first, node second, node third, node state) {
    const tm_recurrent *own = &b->layer->recurrent;
    return add(b, (tm_op){TM_OP_RECURRENCE, .sources = {view(first), second, third, state},
                          .values = own->heads * own->rows, .state_values = own->state});
}

static node delta_net(builder *b, node x) {
    const tm_recurrent *own = &b->layer->recurrent;
    const int64_t inner = own->heads * own->rows, keys = own->groups * own->length;
    const node history = gathered(b, own->history);
    node mixed = either(matmul(b, "attn_qkv", x), matmul(b, "ssm_in", x));
    if (!mixed) {
        const node queries = matmul(b, "attn_q", x), own_keys = matmul(b, "attn_k", x);
        mixed = add(b, (tm_op){TM_OP_PART, .sources = {queries, own_keys, matmul(b, "attn_v", x)},
                               .values = own->channels, .is_fused = true});
    }
    const node joined = join(b, TM_OP_PART, history, mixed), state = gathered(b, own->state);
    const node convolved = apply(b, convolve(b, TM_OP_PART, joined), 0);
    const node queries = norm_of(b, keys, view(convolved)),
               own_keys = norm_of(b, keys, view(convolved));
    for (const char *const *name = (const char *[]){"ssm_alpha", "ssm_beta", "ssm_ba", NULL}; *name;
         name++) {
        const node rates = matmul(b, *name, x);
        if (rates) apply(b, rates, 0);
    }
    matmul(b, "ssm_f_b", matmul(b, "ssm_f_a", x));
    const node normed = norm_of(b, inner, view(recur(b, convolved, queries, own_keys, state)));
    const node gate =
        either(matmul(b, "attn_gate", x), matmul(b, "ssm_g_b", matmul(b, "ssm_g_a", x)));
    const node gated =
        apply(b, normed, fresh(b, inner, view(either(gate, matmul(b, "ssm_g", x))), 0));
    return either(matmul(b, "ssm_out", view(gated)), matmul_if(b, "attn_output", gated));
}

static node mamba(builder *b, node x) {
    const tm_recurrent *own = &b->layer->recurrent;
    const int64_t inner = own->heads * own->rows;
    const node history = gathered(b, own->history), projected = matmul(b, "ssm_in", x);
    const node convolved =
        apply(b, apply(b, convolve(b, TM_OP_PART, join(b, TM_OP_PART, history, projected)), 0), 0);
    const node low = matmul(b, "ssm_x", convolved);
    const node steps =
        low ? matmul(b, "ssm_dt", view(low)) : fresh(b, own->heads, view(projected), 0);
    const node scanned = recur(b, convolved, steps, view(low), 0);
    const node gate = fresh(b, inner, view(projected), 0);
    const node skipped = in_place(b, TM_OP_SCALING, inner, view(convolved), 0);
    const node gated = fresh(b, inner, gate, apply(b, skipped, view(scanned)));
    return matmul_if(b, "ssm_out", view(norm_if(b, "ssm_norm.*", view(gated))));
}

static node short_convolution(builder *b, node x) {
    const node history = gathered(b, b->layer->recurrent.history);
    const node projected = matmul(b, "shortconv.in_proj", x);
    const node joined = join(b, TM_OP_SCALING, history, fresh(b, b->width, view(projected), 0));
    const node convolved = convolve(b, TM_OP_SCALING, joined);
    return matmul_if(b, "shortconv.out_proj", view(apply(b, convolved, view(projected))));
}

static node low_rank(builder *b, const char *first, const char *second, node x) {
    const node low = matmul(b, first, x);
    return low ? apply(b, matmul(b, second, apply(b, low, 0)), 0) : 0;
}

// RWKV mixes each token with the one before, in a way of its own for each of six projections.
static node time_mix(builder *b, node x) {
    enum { PROJECTIONS = 6, LATER_PASSES = 8 };
    const int64_t width = b->width;
    const node state = gathered(b, b->layer->recurrent.state);
    const node shifted = apply(b, fresh(b, width, view(x), 0), x);
    // Held meanwhile are the first layer's values, and both norms' last rows with what they view.
    const node held = fresh(b, 3 * width, 0, 0);
    const node mixed = view(apply(b, apply(b, fresh(b, PROJECTIONS * width, shifted, 0), 0), x));
    const node queries = matmul(b, "time_mix_receptance", mixed);
    const node decays = either(low_rank(b, "time_mix_decay_w1", "time_mix_decay_w2", mixed),
                               low_rank(b, "time_mix_w1", "time_mix_w2", mixed));
    const node keys = matmul(b, "time_mix_key", mixed);
    const node rates = low_rank(b, "time_mix_a1", "time_mix_a2", mixed);
    const node learnt = fresh(b, width, keys, fresh(b, width, rates, fresh(b, width, keys, 0)));
    const node values = apply(b, matmul(b, "time_mix_value", mixed),
                              low_rank(b, "time_mix_v1", "time_mix_v2", mixed));
    const node unit = fresh(b, width, view(apply(b, keys, 0)), 0);
    const node taken = add(
        b, (tm_op){TM_OP_PART, .sources = {fresh(b, width, unit, 0), apply(b, unit, rates), decays},
                   .values = 0});
    node result = fresh(b, width, view(recur(b, queries, taken, view(values), state)), 0);
    const node bonus = fresh(b, width, view(values), fresh(b, width, view(learnt), view(queries)));
    for (int i = 0; i < LATER_PASSES; i++)
        result = apply(b, result, i == 0 ? bonus : i == 1 ? view(held) : 0);
    const node gate =
        either(matmul(b, "time_mix_gate", mixed), low_rank(b, "time_mix_g1", "time_mix_g2", mixed));
    return fresh(b, width, view(matmul_if(b, "time_mix_output", apply(b, result, gate))), view(x));
}

static node linear_attention(builder *b, node x) {
    const node projected = apply(b, matmul_if(b, "attn_qkv", x), 0);
    const node heads =
        norm(b, view(recur(b, projected, 0, 0, gathered(b, b->layer->recurrent.state))));
    return matmul_if(b, "attn_output", apply(b, heads, matmul(b, "attn_gate", x)));
}

// 0 if the layer has none.
static node recurrent_block(builder *b, node x) {
    const tm_recurrent_kind kind = (tm_recurrent_kind)b->layer->recurrent.kind;
    if (kind == TM_DELTA_NET) return delta_net(b, x);
    if (find(b, "shortconv.*")) return short_convolution(b, x);
    if (find(b, "time_mix_*")) return time_mix(b, x);
    if (find(b, "ssm_in.*")) return mamba(b, x);
    return kind == TM_OTHER_RECURRENCE ? linear_attention(b, x) : 0;
}

// ---- Feed-forward networks ----

// Of the matrices whose names end so, such as "_shexp". 0 if the layer has none.
static node network(builder *b, const char *ending, node x, node routes) {
    char names[4][TM_NAME_BYTES];
    const char *const kinds[] = {"gate", "up", "gate_up", "down"};
    for (size_t i = 0; i < TM_COUNT(kinds); i++)
        snprintf(names[i], sizeof names[i], "ffn_%s%s", kinds[i], ending);
    const int32_t first = b->outline->count;
    const node gate = routed_matmul(b, names[0], x, routes);
    const node up =
        either(routed_matmul(b, names[1], x, routes), routed_matmul(b, names[2], x, routes));
    if (!up) return 0;
    for (int32_t i = first; gate && i < b->outline->count; i++) fuse(b, i + 1);
    char role[2 * TM_NAME_BYTES];
    snprintf(role, sizeof role, "%s.weight", names[3]);
    const tm_weight *down = find(b, role);
    const int64_t inner = down ? tm_mul(down->used, down->tensor->sides[0]) : values_of(b, up);
    const bool is_gated = gate || values_of(b, up) > inner;
    const node active = is_gated ? fresh(b, inner, gate, up) : apply(b, up, 0);
    return either(routed_matmul(b, names[3], norm_if(b, "ffn_sub_norm.*", active), routes), active);
}

static node experts(builder *b, node x) {
    const tm_weight *down = find(b, "ffn_down_exps.weight");
    if (!down) return 0;
    const node scores = apply(b, matmul_if(b, "ffn_gate_inp", x), 0);
    // Sorting the scores takes about as long as so many passes over them.
    enum { SORTING_PASSES = 8 };
    node routes = fresh(b, values_of(b, scores), scores, 0);
    for (int i = 0; i < SORTING_PASSES; i++)
        routes = in_place(b, TM_OP_SCALING, values_of(b, routes), routes, 0);
    const node weights = apply(b, fresh(b, down->used, view(scores), view(routes)), 0);
    const node narrow = either(matmul(b, "ffn_latent_down", x), matmul_if(b, "ffn_routed_down", x));
    const node each = network(b, "_exps", view(narrow), view(routes));
    const node weighed = fuse(b, in_place(b, TM_OP_SCALING, values_of(b, each), each, weights));
    const int64_t width = down->tensor->sides[1];
    node sum = fresh(b, width, view(weighed), 0);
    for (int64_t i = 2; i < tm_min(down->used, 64); i++)
        sum = apply(b, fuse(b, sum), view(weighed));
    sum = norm_if(b, "ffn_routed_norm.*", sum);
    return either(matmul(b, "ffn_latent_up", sum), matmul_if(b, "ffn_routed_up", sum));
}

static node sum_of(builder *b, node x, node z) { return x && z ? apply(b, x, z) : either(x, z); }

static node channel_mix(builder *b, node x) {
    if (!find(b, "channel_mix_key.*")) return 0;
    const node mixed = apply(b, apply(b, fresh(b, b->width, view(x), 0), 0), view(x));
    const node gate = matmul(b, "channel_mix_receptance", mixed);
    const node inner = apply(b, apply(b, matmul(b, "channel_mix_key", mixed), 0), 0);
    return sum_of(b, matmul(b, "channel_mix_value", inner), gate);
}

static node feed_forward(builder *b, node x) {
    const node routed = experts(b, x);
    node shared = network(b, "_shexp", x, 0);
    const node gate = matmul(b, "ffn_gate_inp_shexp", x);
    if (shared && gate) shared = in_place(b, TM_OP_SCALING, b->width, shared, gate);
    const node both = sum_of(b, routed, shared);
    return sum_of(b, sum_of(b, both, network(b, "", x, 0)), channel_mix(b, x));
}

// ---- Whole layers ----

// Each still takes its time, and its result some memory.
static void add_unplaced(builder *b, node x) {
    tm_outline *outline = b->outline;
    const int32_t placed = outline->count;
    for (size_t i = 0; i < b->part->weight_count; i++) {
        const tm_weight *weight = &b->part->weights[i];
        // A layer that reads another's cache leaves its own keys and values unused.
        bool is_placed =
            weight->used == 0 || (b->layer && b->layer->reads_other_cache &&
                                  tm_matches("attn_[kv].*", tm_tensor_role(weight->tensor)));
        for (int32_t j = 0; j < placed && !is_placed; j++)
            is_placed = outline->ops[j].weight == weight;
        if (is_placed) continue;
        outline->unplaced = weight;
        multiply(b, weight, view(x), 0);
    }
}

static tunemul_status finish(builder *b, node result) {
    // The result must come last.
    if (abs(result) != b->outline->count) apply(b, result, 0);
    return b->is_out_of_memory ? TM_OUT_OF_MEMORY() : TUNEMUL_OK;
}

// Gemma adds to each layer an embedding of its own. The first layer projects those of all.
static node add_layer_embedding(builder *b, const tm_part *input, bool is_first, node x) {
    const node gate = matmul(b, "inp_gate", x);
    if (!gate) return x;
    const tm_weight *all = is_first ? tm_part_find(input, "per_layer_model_proj.weight") : NULL;
    const node own = all && all->used ? norm(b, view(multiply(b, all, x, 0))) : 0;
    return apply(b, x, norm(b, matmul_if(b, "proj", apply(b, apply(b, gate, 0), view(own)))));
}

tunemul_status tm_outline_layer(const tm_parts *parts, int64_t index, const tm_layer *layer,
                                const tm_settings *settings, bool is_last, tm_outline *outline) {
    const int64_t width = parts->embedding->sides[0];
    builder *b = &(builder){&parts->layers[index], layer, settings, width, .outline = outline};
    node x = add(b, (tm_op){TM_OP_INPUT, .values = width});
    if (layer->passes == 0) return finish(b, x);
    // OLMo 2 has norms only after its blocks. In many others, the one that is named as if it came
    // after attention comes before the network. With only one norm, both blocks read it.
    const bool norms_after = find(b, "post_ffw_norm.*") != NULL;
    const bool norms_before = !norms_after || find(b, "attn_norm.*");
    const bool shares_norm = find(b, "attn_norm.*") && !find(b, "ffn_norm.*") &&
                             !find(b, "attn_norm_2.*") && !find(b, "post_attention_norm.*") &&
                             !find(b, "attn_output_norm.*");
    const node normed = norms_before ? norm(b, x) : x;
    const node attended = layer->heads > 0 ? attention(b, normed) : 0;
    node mixed = sum_of(b, attended, recurrent_block(b, normed));
    if (!mixed) mixed = matmul(b, "attn_output", normed); // Deci's stand-in for attention
    const bool has_two_blocks = mixed && !shares_norm;
    if (!has_two_blocks) mixed = sum_of(b, feed_forward(b, normed), mixed);
    b->is_late = is_last;
    if (is_last && mixed) mixed = fresh(b, width, mixed, 0);
    if (is_last) x = fresh(b, width, x, 0);
    if (mixed && norms_after) mixed = norm(b, mixed);
    x = sum_of(b, mixed, x);
    if (has_two_blocks && (find(b, "ffn_*") || find(b, "channel_mix_*"))) {
        const node fed = feed_forward(b, norms_before ? norm(b, x) : x);
        x = sum_of(b, norms_after && fed ? norm(b, fed) : fed, x);
    }
    x = add_layer_embedding(b, &parts->input, index == 0, x);
    b->is_late = false;
    add_unplaced(b, x);
    b->is_late = is_last;
    return finish(b, x);
}

tunemul_status tm_outline_output(const tm_parts *parts, tm_outline *outline) {
    builder *b = &(builder){&parts->output, .outline = outline, .is_late = true};
    add_unplaced(b, norm(b, add(b, (tm_op){TM_OP_INPUT, .values = parts->embedding->sides[0]})));
    outline->unplaced = NULL;
    return finish(b, outline->count);
}
