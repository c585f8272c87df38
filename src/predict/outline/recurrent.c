// Layers with a state: the delta net, Mamba, short convolutions, RWKV and linear attention.
#include "predict/outline/builder.h"

static node sequences(builder *b) {
    return shared_input(b, &b->sequences, (tm_op){.state_values = 1});
}

static node gathered(builder *b, int64_t values) {
    return expand(
        b, add(b, TM_OP_PART, .sources = {sequences(b)}, .state_values = values, .is_fused = true));
}

// The state is copied back to its cache from the end of a result.
static node remember(builder *b, node x) {
    expand(b, add(b, TM_OP_PART, .sources = {view(x)}, .is_stored = true, .is_fused = true));
    return x;
}

// The new tokens, transposed behind those that the layer remembers. Without a recurrence whose rate
// includes them, this and the convolution each count as one slow pass.
static node join(builder *b, tm_op_kind kind, int64_t pieces, node history, node x) {
    const tm_recurrent *own = &b->layer->recurrent;
    return remember(b, add(b, kind, .sources = {view(history), view(x)},
                           .values = own->channels / pieces, .state_values = own->history / pieces,
                           .is_fused = true));
}

static node convolve(builder *b, tm_op_kind kind, node joined) {
    return add(b, kind, .sources = {joined}, .values = values_of(b, joined));
}

static node recur(builder *b, tm_op op) {
    const tm_recurrent *own = &b->layer->recurrent;
    op.kind = TM_OP_RECURRENCE;
    op.values = own->heads * own->rows;
    op.state_values = own->heads * own->rows * own->length;
    return expand(b, tm_outline_add(b, op));
}

// Kimi's has a convolution each for its queries, keys and values, and a decay for each channel.
static node channel_delta_net(builder *b, node x, node history) {
    const int64_t inner = b->layer->recurrent.heads * b->layer->recurrent.rows;
    const char *const names[] = {"attn_q", "attn_k", "attn_v"};
    node rows[3];
    for (int i = 0; i < 3; i++) rows[i] = join(b, TM_OP_PART, 3, history, matmul(b, names[i], x));
    const node state = gathered(b, b->layer->recurrent.state);
    for (int i = 0; i < 3; i++) {
        rows[i] = view(apply(b, view(convolve(b, TM_OP_PART, rows[i])), 0));
        if (i < 2) rows[i] = norm(b, rows[i]);
    }
    const node decays = apply(b, view(matmul_if(b, "ssm_f_b", matmul_if(b, "ssm_f_a", x))), 0);
    const node rates = apply(b, view(matmul(b, "ssm_beta", x)), 0);
    const node result =
        recur(b, (tm_op){.sources = {rows[0], rows[1], rows[2], view(decays), rates, view(state)}});
    const node normed = norm(b, view(fresh(b, inner, view(remember(b, result)))));
    const node gate =
        either(matmul(b, "ssm_g", x), matmul_if(b, "ssm_g_b", matmul_if(b, "ssm_g_a", x)));
    return matmul_if(b, "attn_output", copy(b, apply(b, normed, fresh(b, inner, view(gate)))));
}

static node delta_net(builder *b, node x) {
    const tm_recurrent *own = &b->layer->recurrent;
    const int64_t inner = own->heads * own->rows, key_values = own->groups * own->length;
    expand(b, x);
    const node history = gathered(b, own->history);
    const node mixed = either(matmul(b, "attn_qkv_gate", x),
                              either(matmul(b, "attn_qkv", x), matmul(b, "ssm_in", x)));
    if (!mixed) return channel_delta_net(b, x, history);
    const node joined = join(b, TM_OP_PART, 1, history, mixed);
    const node state = gathered(b, own->state);
    const node convolved = view(apply(b, convolve(b, TM_OP_PART, joined), 0));
    tm_op net = {.sources = {0, 0, convolved, [6] = view(state)}};
    for (int i = 0; i < 2; i++) net.sources[i] = norm_of(b, key_values, convolved);
    const char *const names[] = {"ssm_alpha", "ssm_beta",
                                 find(b, "ssm_ba.*") ? "ssm_ba" : "ssm_beta_alpha"};
    for (int i = 0; i < 3; i++) {
        const node rates = matmul(b, names[i], x);
        net.sources[3 + i] = rates ? apply(b, view(rates), 0) : 0;
    }
    const node normed = norm_of(b, inner, view(remember(b, recur(b, net))));
    const node gate = fresh(b, inner, view(either(matmul(b, "attn_gate", x), mixed)));
    return matmul_if(b, "ssm_out", view(apply(b, normed, gate)));
}

static node mamba(builder *b, node x) {
    const tm_recurrent *own = &b->layer->recurrent;
    const int64_t inner = own->heads * own->rows, slots = b->settings->slots;
    const node history = gathered(b, own->history), projected = matmul(b, "ssm_in", x);
    const node joined = join(b, TM_OP_PART, 1, history, projected);
    const node convolved = apply(b, apply(b, convolve(b, TM_OP_PART, joined), 0), 0);
    const node low = matmul(b, "ssm_x", convolved);
    const node steps = low ? matmul(b, "ssm_dt", view(low)) : fresh(b, own->heads, view(projected));
    const node scanned =
        recur(b, (tm_op){.sources = {view(convolved), steps, view(low), sequences(b)}});
    // The scan reads its states in place, but those of the other slots still pass through a copy.
    remember(b, gathered(b, own->state / slots * (slots - 1)));
    remember(b, scanned);
    const node gate = fresh(b, inner, view(projected));
    const node skipped = in_place(b, TM_OP_SCALING, inner, low ? convolved : view(convolved));
    const node gated = fresh(b, inner, gate, apply(b, view(scanned), skipped));
    const node result = matmul_if(b, "ssm_out", view(norm_if(b, "ssm_norm.*", view(gated))));
    return low ? view(result) : result;
}

static node short_convolution(builder *b, node x) {
    const node history = gathered(b, b->layer->recurrent.history);
    const node projected = matmul(b, "shortconv.in_proj", x);
    const node joined = join(b, TM_OP_SCALING, 1, history, fresh(b, b->width, view(projected)));
    const node convolved = convolve(b, TM_OP_SCALING, joined);
    return matmul_if(b, "shortconv.out_proj",
                     view(in_place(b, TM_OP_ROWS, b->width, view(projected), convolved)));
}

// ---- RWKV ----

static node low_rank(builder *b, const char *first, const char *second, node x) {
    const node low = matmul(b, first, x);
    return low ? apply(b, matmul(b, second, apply(b, low, 0)), 0) : 0;
}

// How each token differs from the one before.
static node token_shift(builder *b, node x) {
    return apply(b, fresh(b, b->width, view(b->shift_state), view(x)), x);
}

static node rwkv6(builder *b, node x, node state, node *mixed) {
    const node change = token_shift(b, x);
    const node low = matmul(b, "time_mix_w1", apply(b, apply(b, view(change), 0), view(x)));
    const node shares = matmul(b, "time_mix_w2", copy(b, view(low)));
    *mixed = view(apply(b, apply(b, shares, view(change)), view(x)));
    tm_op op = {.sources = {[4] = view(state)}};
    const char *const names[] = {"time_mix_key", "time_mix_value", "time_mix_receptance"};
    for (int i = 0; i < 3; i++) {
        const node rows = matmul(b, names[i], *mixed); // several heads may share a key and a value
        op.sources[i] = view(values_of(b, rows) < b->width ? fresh(b, b->width, view(rows)) : rows);
    }
    op.sources[3] = view(low_rank(b, "time_mix_decay_w1", "time_mix_decay_w2", *mixed));
    if (find(b, "time_mix_ln.*"))
        return apply(b, view(norm(b, view(remember(b, recur(b, op))))), 0);
    // The gated kind shrinks each key by its decay, and has no norm.
    op.sources[0] = apply(b, op.sources[0], apply(b, op.sources[0], op.sources[3]));
    return view(remember(b, recur(b, op)));
}

static node rwkv7(builder *b, node x, node state, node *mixed) {
    const int64_t width = b->width, projections = find(b, "time_mix_g1.*") ? 6 : 5;
    *mixed = view(apply(b, apply(b, fresh(b, projections * width, token_shift(b, x)), 0), x));
    const node queries = view(matmul(b, "time_mix_receptance", *mixed));
    const node decays = view(low_rank(b, "time_mix_w1", "time_mix_w2", *mixed));
    const node raw_keys = matmul(b, "time_mix_key", *mixed);
    const node rates = low_rank(b, "time_mix_a1", "time_mix_a2", *mixed);
    const node scaled = apply(b, raw_keys, 0);
    const node keys = view(apply(b, raw_keys, apply(b, apply(b, rates, scaled), scaled)));
    node values = matmul(b, "time_mix_value", *mixed);
    const node shares = low_rank(b, "time_mix_v1", "time_mix_v2", *mixed);
    // Each layer leans toward the first one's values.
    if (b->first_values)
        values = apply(b, values, apply(b, apply(b, b->first_values, values), shares));
    else b->first_values = values;
    const node unit = copy(b, view(apply(b, raw_keys, 0)));
    const node negated = apply(b, unit, 0), taken = apply(b, unit, view(rates));
    const node result = recur(
        b, (tm_op){.sources = {queries, decays, keys, view(values), negated, taken, view(state)}});
    const node normed = apply(b, view(norm_if(b, "time_mix_ln.*", view(remember(b, result)))), 0);
    const node overlap = fresh(b, b->layer->recurrent.heads, apply(b, keys, queries));
    return apply(b, normed, view(apply(b, view(values), overlap)));
}

static node time_mix(builder *b, node x) {
    b->shift_state = gathered(b, b->layer->recurrent.history);
    b->shifted = x;
    const node state = gathered(b, b->layer->recurrent.state);
    node mixed;
    const node result = (find(b, "time_mix_a1.*") ? rwkv7 : rwkv6)(b, x, state, &mixed);
    const node gate =
        either(matmul(b, "time_mix_gate", mixed), low_rank(b, "time_mix_g1", "time_mix_g2", mixed));
    if (!find(b, "channel_mix_key.*")) remember(b, x);
    return view(matmul_if(b, "time_mix_output", sum_of(b, result, gate)));
}

node tm_outline_channel_mix(builder *b, node x) {
    if (!find(b, "channel_mix_key.*")) return 0;
    remember(b, add(b, TM_OP_PART, .sources = {view(b->shifted), view(x)},
                    .state_values = b->layer->recurrent.history));
    const node change = apply(b, view(fresh(b, b->width, view(b->shift_state), view(x))), view(x));
    const node gate = matmul(b, "channel_mix_receptance", apply(b, apply(b, change, 0), view(x)));
    const node inner = matmul(b, "channel_mix_key", apply(b, apply(b, change, 0), view(x)));
    return sum_of(b, gate, matmul(b, "channel_mix_value", apply(b, apply(b, inner, 0), 0)));
}

// Within a batch, each head scores every pair of tokens.
static node linear_attention(builder *b, node x) {
    const tm_recurrent *own = &b->layer->recurrent;
    const int64_t inner = own->heads * own->rows, pairs = own->heads * b->settings->micro_batch;
    const node state = view(gathered(b, own->state));
    const node projected = view(apply(b, matmul_if(b, "attn_qkv", x), 0));
    const node earlier = part(b, inner, state, view(fresh(b, inner, projected)));
    const node values = fresh(b, inner, projected), scores = part(b, pairs, projected);
    const node decays = part(b, pairs, shared_input(b, &b->index_mask, (tm_op){.values = pairs}));
    const node within = part(b, inner, values, in_place(b, TM_OP_PART, pairs, scores, decays));
    const node heads = expand(b, apply(b, earlier, within));
    remember(b, recur(b, (tm_op){.sources = {state, fresh(b, inner, projected), values}}));
    const node gate = matmul(b, "attn_gate", x);
    return matmul_if(b, "attn_output", sum_of(b, gate, norm(b, view(copy(b, view(heads))))));
}

node tm_outline_recurrence(builder *b, node x) {
    const tm_recurrent_kind kind = (tm_recurrent_kind)b->layer->recurrent.kind;
    if (kind == TM_DELTA_NET) return delta_net(b, x);
    if (find(b, "shortconv.*")) return short_convolution(b, x);
    if (find(b, "time_mix_*")) return time_mix(b, x);
    if (find(b, "ssm_in.*")) return mamba(b, x);
    return kind == TM_OTHER_RECURRENCE ? linear_attention(b, x) : 0;
}
