// Whole layers, by the way in which their blocks read and write the residual stream, and the model
// that they make.
#include <stdio.h>

#include "predict/outline/builder.h"

static node mix_tokens(builder *b, node x) {
    const node attended = tm_outline_attention(b, x);
    const node mixed = sum_of(b, attended, tm_outline_recurrence(b, x));
    return mixed ? mixed : matmul(b, "attn_output", x); // Deci's stand-in for attention
}

static bool has_network(const builder *b) { return find(b, "ffn_*") || find(b, "channel_mix_*"); }

// From here on, only the tokens whose logits are wanted go on. `x` may be 0.
static node pick_outputs(builder *b, node x) {
    if (!x || b->architecture.scores_every_token) return x;
    const node outputs = shared_input(b, &b->outputs, (tm_op){.state_values = 1});
    b->is_late = true;
    return fresh(b, values_of(b, x), x, outputs);
}

// ---- One stream ----

// BERT norms each sum.
static node post_norm_layer(builder *b, node x, bool is_last) {
    node mixed = mix_tokens(b, x);
    if (is_last) mixed = pick_outputs(b, mixed), x = pick_outputs(b, x);
    x = layer_norm(b, sum_of(b, mixed, x));
    return layer_norm(b, sum_of(b, tm_outline_feed_forward(b, x, x), x));
}

// With only one norm, both blocks read it.
static node parallel_layer(builder *b, node x, bool is_last) {
    node normed = norm(b, x), mixed = mix_tokens(b, normed);
    if (is_last) mixed = pick_outputs(b, mixed), x = pick_outputs(b, x);
    if (is_last) normed = pick_outputs(b, normed);
    const node fed = tm_outline_feed_forward(b, normed, normed);
    return b->architecture.swaps_sums ? sum_of(b, sum_of(b, mixed, fed), x)
                                      : sum_of(b, sum_of(b, fed, x), mixed);
}

// OLMo 2 has norms only after its blocks. In many others, the one that is named as if it came after
// attention comes before the network.
static node serial_layer(builder *b, node x, bool is_last) {
    const bool norms_after = find(b, "post_ffw_norm.*") != NULL;
    const bool norms_before = !norms_after || find(b, "attn_norm.*");
    const bool has_two_mixers = b->layer->heads > 0 && find(b, "ssm_in.*"); // each with its norm
    node input = x, mixed = has_two_mixers ? tm_outline_attention(b, norm(b, x))
                                           : mix_tokens(b, norms_before ? norm(b, x) : x);
    if (has_two_mixers) mixed = sum_of(b, mixed, tm_outline_recurrence(b, norm(b, x)));
    if (is_last) mixed = pick_outputs(b, mixed), input = x = pick_outputs(b, x);
    if (mixed && norms_after) mixed = norm(b, mixed);
    x = b->architecture.swaps_sums ? sum_of(b, x, mixed) : sum_of(b, mixed, x);
    if (!has_network(b)) return x;
    const node normed = norms_before ? norm(b, x) : x;
    node router_input = b->architecture.routes_early ? input : normed;
    if (find(b, "pre_ffw_norm_2.*")) router_input = norm(b, x); // Gemma 4's has a norm of its own
    node fed = tm_outline_feed_forward(b, normed, router_input);
    if (fed && norms_after) fed = norm(b, fed);
    return b->architecture.swaps_sums ? sum_of(b, x, fed) : sum_of(b, fed, x);
}

// The layer starts from a weighted sum of the inputs of some earlier ones.
static node tap_earlier(builder *b, node x) {
    if (!find(b, "mudd_up.*")) return x;
    const node shares = matmul(b, "mudd_up", matmul(b, "mudd_down", norm(b, x)));
    const json_t *taps = tm_model_key(b->model, "mudd.tap_indices");
    const int64_t count = tm_min(count_of(b, "mudd.tap_count"), 64);
    node joined = 0;
    for (int64_t i = 0; shares && i < count; i++) {
        const int64_t tap =
            json_integer_value(json_array_get(taps, (size_t)(b->index * count + i)));
        const node input = tap > 0 && tap <= b->index ? b->outline->firsts[tap] : b->embeddings;
        joined = joined ? fresh(b, (i + 1) * b->width, joined, view(input)) : view(input);
    }
    return joined ? fresh(b, b->width, copy(b, view(apply(b, joined, view(shares))))) : x;
}

// Gemma gives each layer an embedding of its own, and projects those of all layers at once.
static node layer_embedding(builder *b, node x) {
    const node gate = matmul(b, "inp_gate", x);
    if (!gate) return 0;
    const tm_weight *all = tm_part_find(&b->parts->input, "per_layer_model_proj.weight");
    if (all && all->used && b->index == 0) {
        const node projected = norm(b, view(multiply(b, all, b->embeddings, 0)));
        const bool is_transposed = !b->layer_embeddings || find(b, "altup_*");
        b->layer_embeddings = sum_of(b, projected, view(b->layer_embeddings));
        if (is_transposed) b->layer_embeddings = copy(b, view(b->layer_embeddings));
    }
    return norm(b, matmul_if(b, "proj", apply(b, apply(b, gate, 0), view(b->layer_embeddings))));
}

// ---- Attention over the results of earlier layers ----

static node score(builder *b, node x) {
    return fresh(b, tm_max(1, values_of(b, x) / tm_max(b->width, 1)), norm(b, x));
}

static node weigh_earlier(builder *b, node x) {
    const node earlier = b->earlier_results;
    if (!earlier || !x) return earlier ? fresh(b, b->width, earlier, score(b, earlier)) : x;
    const node of_earlier = score(b, earlier), shares = part(b, 2, of_earlier, score(b, x));
    const node weighed = fresh(b, b->width, earlier, view(shares));
    return apply(b, weighed, apply(b, x, view(shares)));
}

static void keep_result(builder *b, node x) {
    const node earlier = b->earlier_results;
    if (!x) return;
    b->earlier_results =
        earlier ? fresh(b, tm_add(values_of(b, earlier), b->width), earlier, view(x)) : view(x);
}

// The stream is kept and begun anew every few layers. Without such a period, each result is kept.
static node remembering_layer(builder *b, node x) {
    const int64_t period = count_of(b, "attn_res.block_size");
    if (period == 0 && b->index == 0) keep_result(b, x);
    if (period == 0) x = 0;
    for (int block = 0; block < 2; block++) {
        const node normed = norm(b, weigh_earlier(b, x));
        if (block == 0 && period > 0 && b->index % period == 0) keep_result(b, x), x = 0;
        const node result = block == 0 ? mix_tokens(b, expand(b, normed))
                                       : tm_outline_feed_forward(b, normed, normed);
        if (period > 0) x = sum_of(b, x, result);
        else keep_result(b, result);
    }
    return either(x, weigh_earlier(b, 0));
}

// ---- Several streams ----

static node run_block(builder *b, bool is_network, node x) {
    return is_network ? tm_outline_feed_forward(b, x, x) : mix_tokens(b, x);
}

static node stream_matmul(builder *b, bool is_network, const char *ending, node x) {
    char name[TM_NAME_BYTES];
    snprintf(name, sizeof name, "hc_%s_%s", is_network ? "ffn" : "attn", ending);
    return matmul(b, name, x);
}

// Where streams are not mixed with each other, llama.cpp takes them one at a time, from copies.
static node separate_streams(builder *b, bool is_network, node x, node shares, int64_t count) {
    const node read = copy(b, x), first = fresh(b, b->width, view(read), view(shares));
    const node input = copy(b, apply(b, first, fresh(b, b->width, view(read))));
    const node kept = view(copy(b, x));
    if (is_network) expand(b, kept);
    const node result = copy(b, run_block(b, is_network, norm(b, input)));
    node joined = 0;
    for (int64_t i = 1; i <= count; i++) {
        const node own = in_place(b, TM_OP_ROWS, b->width, kept, apply(b, result, view(shares)));
        joined = joined ? fresh(b, i * b->width, joined, view(own)) : view(own);
    }
    return copy(b, joined);
}

// A block reads a weighted sum of the streams, and adds its result to each.
static node hyper_connection(builder *b, bool is_network, node x) {
    const int64_t count = tm_min(count_of(b, "hyper_connection.count"), 64);
    const node normed = view(norm(b, view(x)));
    const node shares = stream_matmul(b, is_network, "fn", normed);
    if (values_of(b, shares) == 2 * count) return separate_streams(b, is_network, x, shares, count);
    const node both = stream_matmul(b, is_network, "down_inject", normed);
    const node gates = stream_matmul(
        b, is_network, "up", either(view(both), stream_matmul(b, is_network, "down", normed)));
    // DeepSeek-V4.1 weighs the streams as the block before did, and works out its own shares later.
    const bool lags = tm_model_key(b->model, "attention.kv_source_layers") != NULL;
    if (lags && is_network) expand(b, shares);
    const node input = shares
                           ? norm(b, fresh(b, b->width, x, lags ? 0 : part(b, count, view(shares))))
                           : fresh(b, b->width, normed, view(gates));
    const node result = run_block(b, is_network, input);
    const node weights =
        either(stream_matmul(b, is_network, "inject", normed), either(both, shares));
    return fresh(b, values_of(b, x), result, x, part(b, count * count, view(weights)));
}

static const tm_weight *ngram_reader(const tm_part *part) {
    const tm_weight *engram = tm_part_find(part, "engram_kv.weight");
    return engram ? engram : tm_part_find(part, "ple_key.weight");
}

// An embedding of the last few tokens is gated by how well it matches each stream.
static node add_ngrams(builder *b, node x) {
    if (!ngram_reader(b->part)) return x;
    const int64_t all = values_of(b, x);
    const node rows = view(b->ngram_embeddings++), both = matmul(b, "engram_kv", rows);
    const node values =
        fresh(b, all, view(both ? fresh(b, b->width, view(both)) : matmul(b, "ple_value", rows)));
    const node keys = fresh(b, all, view(either(both, matmul(b, "ple_key", rows))));
    const node queries = copy(b, x);
    const node matches = both ? apply(b, queries, keys) : apply(b, keys, queries);
    const node gated = apply(b, values, fresh(b, 1, matches));
    if (!find(b, "ple_conv1d.*")) return apply(b, x, gated);
    const node joined = view(expand(b, copy(b, view(copy(b, view(gated))))));
    const node first_tap = copy(b, joined);
    node sum = apply(b, first_tap, copy(b, joined));
    sum = apply(b, sum, copy(b, joined));
    return apply(b, x, apply(b, gated, view(copy(b, sum))));
}

// Gemma-3n runs one of its streams, and corrects the others by how far off their prediction was.
static node altup_layer(builder *b, node x) {
    const int64_t all = values_of(b, x), width = b->width;
    const node routed = matmul(b, "altup_router", norm_of(b, width, view(x)));
    const node mixed = fresh(b, all, copy(b, view(x)), matmul(b, "altup_predict_coef", routed));
    const node predicted = apply(b, copy(b, view(mixed)), x);
    const node normed = norm_of(b, width, view(predicted));
    const node attended = apply(b, norm(b, mix_tokens(b, normed)), view(predicted));
    const node laurel = norm(b, matmul(b, "laurel_r", matmul(b, "laurel_l", normed)));
    const node sum = apply(b, attended, apply(b, laurel, normed)), fed_normed = norm(b, sum);
    const node active = apply(b, norm(b, tm_outline_feed_forward(b, fed_normed, fed_normed)), sum);
    const node errors = fresh(b, all, apply(b, active, view(predicted)));
    const node rates = matmul(b, "altup_correct_coef", matmul(b, "altup_router", norm(b, active)));
    const node corrected = view(apply(b, apply(b, errors, rates), predicted));
    const node own = layer_embedding(b, fresh(b, width, corrected));
    return fresh(b, all, corrected, fresh(b, all - width, corrected, own));
}

// ---- The model ----

static node spread(builder *b, node x) {
    const tm_weight *altup = tm_part_find(&b->parts->input, "altup_proj.weight");
    const int64_t streams = count_of(b, "hyper_connection.count");
    if (!altup || altup->used == 0)
        return streams > 1 ? fresh(b, tm_mul(streams, b->width), view(x)) : x;
    const node others = multiply(b, altup, fresh(b, tm_mul(altup->used, b->width), x), 0);
    const node scaled =
        apply(b, apply(b, others, fresh(b, 1, copy(b, x))), fresh(b, 1, apply(b, others, 0)));
    return fresh(b, tm_add(b->width, values_of(b, others)), x, scaled);
}

static node outline_layer(builder *b, node x, bool is_last) {
    const bool has_streams = find(b, "hc_attn_fn.*") || find(b, "hc_attn_up.*");
    if (b->index == 0 && (has_streams || find(b, "altup_*"))) x = spread(b, x);
    // Layers that only read the caches of others matter only to the tokens with outputs.
    if (b->layer->reads_other_cache && count_of(b, "attention.shared_kv_layers") && !b->is_late &&
        !find(b, "altup_*"))
        x = pick_outputs(b, x);
    const bool shares_norm = find(b, "attn_norm.*") && has_network(b) && !find(b, "ffn_norm*") &&
                             !find(b, "attn_norm_2.*") && !find(b, "post_attention_norm.*") &&
                             !find(b, "attn_output_norm.*");
    is_last &= !b->is_late;
    if (has_streams) return hyper_connection(b, true, hyper_connection(b, false, add_ngrams(b, x)));
    if (find(b, "altup_*")) return altup_layer(b, x);
    if (find(b, "attn_res_score.*")) return remembering_layer(b, x);
    if (!find(b, "attn_norm.*") && find(b, "layer_output_norm.*"))
        return post_norm_layer(b, x, is_last);
    x = (shares_norm ? parallel_layer : serial_layer)(b, tap_earlier(b, x), is_last);
    return sum_of(b, x, layer_embedding(b, x));
}

// A matrix that found no place still takes its time, and its result some memory. The output's
// matrices all read its norm.
static node add_unplaced(builder *b, node x) {
    tm_outline *outline = b->outline;
    const int32_t first = outline->firsts[b->index], end = outline->count;
    for (size_t i = 0; i < b->part->weight_count; i++) {
        const tm_weight *weight = &b->part->weights[i];
        const char *role = tm_tensor_role(weight->tensor);
        // Some are for pictures or are tables, and an indexer may be idle.
        bool is_placed = weight->used == 0 || tm_matches("vis_*", role) ||
                         tm_matches("indexer*", role) || tm_matches("engram_gate.*", role);
        for (int32_t j = first; j < end && !is_placed; j++)
            is_placed = outline->ops[j].weight == weight;
        if (is_placed) continue;
        const node result = expand(b, multiply(b, weight, view(x), 0));
        if (b->index == b->parts->layer_count) continue;
        outline->unplaced = weight;
        x = in_place(b, TM_OP_PART, values_of(b, x), x, result);
    }
    return x;
}

static node host_rows(builder *b, tm_op_kind kind, node x) {
    return add(b, kind, .sources = {x}, .values = b->width, .is_on_host = true);
}

static node look_up(builder *b, int64_t values) {
    return expand(b, part(b, values, add(b, TM_OP_INPUT, .values = 1)));
}

// A batch may hold tokens, embeddings or both. The graph has a branch for each, and the results of
// the two that do not run are never freed.
static node embed(builder *b) {
    const tm_part *input = &b->parts->input;
    const tm_weight *table = tm_part_find(input, "per_layer_token_embd.*");
    const bool has_altup = tm_part_find(input, "altup_proj.*") != NULL;
    const int64_t own =
        table && tm_part_find(b->parts->layers, "inp_gate.*") ? table->tensor->sides[0] : 0;
    if (own && !has_altup) b->layer_embeddings = look_up(b, own);
    const bool has_positions = tm_part_find(input, "position_embd.*") != NULL;
    const node positions = has_positions && b->architecture.has_no_cache ? look_up(b, b->width) : 0;
    node x = look_up(b, b->width);
    const bool mixes = !b->architecture.has_no_mixed_batch;
    const node some = mixes ? expand(b, host_rows(b, TM_OP_PART, add(b, .values = 1))) : 0;
    expand(b, host_rows(b, TM_OP_INPUT, 0));
    if (mixes) {
        const node places = expand(b, add(b, TM_OP_INPUT, .values = 2));
        expand(b, host_rows(b, TM_OP_PART, host_rows(b, TM_OP_INPUT, 0)));
        expand(b, part(b, 0, some, places));
    }
    b->ngram_embeddings = b->outline->count + 1;
    for (int64_t i = 0; i < b->parts->layer_count; i++) {
        const tm_weight *reader = ngram_reader(&b->parts->layers[i]);
        if (reader) expand(b, add(b, TM_OP_PART, .values = reader->tensor->sides[0]));
    }
    if (own && has_altup) b->layer_embeddings = expand(b, copy(b, view(look_up(b, own))));
    if (has_positions) x = positions ? apply(b, positions, x) : apply(b, x, look_up(b, b->width));
    return tm_part_find(input, "token_embd_norm.bias") ? layer_norm(b, x) : x;
}

tunemul_status tm_outline_model(const tm_model *model, const tm_parts *parts,
                                const tm_layer *layers, const tm_settings *settings,
                                tm_outline *outline) {
    const int64_t count = parts->layer_count;
    builder *b = &(builder){model,    parts,
                            settings, tm_architecture_of(model->architecture, model->layers),
                            outline,  .width = tm_min(parts->embedding->sides[0], MOST_VALUES)};
    *outline = (tm_outline){.firsts = calloc((size_t)count + 2, sizeof *outline->firsts)};
    if (!outline->firsts) return TM_OUT_OF_MEMORY();
    int64_t last = 0;
    for (int64_t i = 0; i < count; i++) {
        b->has_windows |= layers[i].window > 0;
        if (layers[i].passes > 0) last = i;
    }
    node x = b->embeddings = embed(b);
    for (; b->index <= count; b->index++) {
        outline->firsts[b->index] = outline->count;
        b->layer = &layers[b->index];
        b->part = b->index < count ? &parts->layers[b->index] : &parts->output;
        if (b->layer->passes == 0) continue;
        if (b->index < count) x = outline_layer(b, x, b->index == last && b->layer->passes == 1);
        else x = norm(b, b->is_late ? x : pick_outputs(b, x));
        x = add_unplaced(b, x);
    }
    expand(b, x);
    if (b->architecture.rereads_embeddings) expand(b, part(b, 0, b->embeddings));
    outline->firsts[count + 1] = outline->count;
    return b->is_out_of_memory ? TM_OUT_OF_MEMORY() : TUNEMUL_OK;
}
