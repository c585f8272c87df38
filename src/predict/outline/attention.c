// Attention: grouped, latent or compressed.
#include "predict/outline/builder.h"
#include "types/type.h"

enum { INDEX_VALUES = 2 }; // a cell's number has 64 bits

static int kind_of(const builder *b) { return b->layer->window ? TM_WINDOW : TM_CONTEXT; }
static cache_inputs *inputs_of(builder *b) { return &b->caches[kind_of(b)]; }

static node mask_of(builder *b) {
    tm_op mask = {.kind = TM_OP_INPUT};
    mask.score_values[kind_of(b)] = mask_values(b);
    return shared_input(b, &inputs_of(b)->mask, mask);
}

// Sequences that share a cache each have a list of their rows in it.
static node rows_of(builder *b) {
    const tm_settings *settings = b->settings;
    if (!settings->unified || settings->slots == 1 || b->layer->is_latent || b->layer->index_keys ||
        b->layer->sees_batch_only)
        return 0;
    tm_op rows = {.kind = TM_OP_INPUT};
    rows.key_values[kind_of(b)] = (double)settings->slots;
    return shared_input(b, &inputs_of(b)->rows, rows);
}

static void store_keys(builder *b, node keys) {
    store(b, b->layer->kv_heads * b->layer->key_length, view(keys),
          shared_input(b, &inputs_of(b)->key_cells, (tm_op){.values = INDEX_VALUES}));
}

// Without flash attention the cache of values is transposed, and each value has a cell's number.
static void store_values(builder *b, node values) {
    const int64_t count = b->layer->kv_heads * b->layer->value_length;
    const tm_op cells = {.values = INDEX_VALUES * (b->settings->flash_attention ? 1 : count)};
    store(b, count, view(values), shared_input(b, &inputs_of(b)->value_cells, cells));
}

// llama.cpp rotates what goes into a quantized cache, and the queries with it.
static node rotate_for(builder *b, tunemul_type type, int64_t values, node x) {
    const bool rotates = tunemul_block_values(type) > 1 && b->layer->key_length % 64 == 0 &&
                         !b->layer->sees_batch_only;
    return rotates ? fresh(b, values, view(x)) : x;
}

// `keys` and `values` are 0 where they are read straight from a cache.
static node attend(builder *b, node queries, node keys, node values, node mask) {
    const tm_layer *layer = b->layer;
    const int64_t head_values = layer->heads * layer->value_length;
    if (b->settings->flash_attention)
        return expand(b,
                      add(b, TM_OP_ATTENTION, .values = head_values,
                          .sources = {view(queries), view(keys), view(values), mask, rows_of(b)}));
    // The mask shows which keys there are.
    const tm_op shown = mask ? b->outline->ops[mask - 1] : (tm_op){0};
    tm_op scores = {TM_OP_PART, .sources = {view(keys), view(queries)},
                    .compression = shown.compression};
    tm_op transposed = {TM_OP_PART, .sources = {view(keys)}, .compression = shown.compression};
    for (int kind = 0; kind < 2; kind++) {
        if (shown.score_values[kind] == 0) continue;
        scores.score_values[kind] = (double)layer->heads;
        transposed.key_values[kind] = (double)(layer->value_length * streams_of(b)) / 2;
    }
    tm_op shares = scores;
    shares.sources[0] = tm_outline_add(b, scores);
    shares.sources[1] = mask;
    shares.may_overwrite = true;
    const node rows = layer->is_latent ? tm_outline_add(b, transposed) : view(values);
    const node heads = add(b, TM_OP_ATTENTION, .sources = {rows, tm_outline_add(b, shares)},
                           .values = head_values);
    return layer->is_latent ? heads : expand(b, copy(b, view(heads)));
}

// A model without a cache pads its keys and values, and casts them to 16 bits.
static node uncached(builder *b, int64_t values, node x) {
    const node padded = fresh(b, values, view(x));
    return b->settings->flash_attention ? fresh(b, values / 2, view(padded)) : padded;
}

static node attend_grouped(builder *b, node queries, node keys, node values, node x) {
    const tm_layer *layer = b->layer;
    const tunemul_type key_type = b->settings->key_type, value_type = b->settings->value_type;
    const int64_t key_values = layer->kv_heads * layer->key_length;
    const int64_t value_values = layer->kv_heads * layer->value_length;
    queries = expand(b, rotate_for(b, key_type, layer->heads * layer->key_length, queries));
    keys = layer->reads_other_cache ? 0 : rotate_for(b, key_type, key_values, keys);
    values = layer->reads_other_cache ? 0 : rotate_for(b, value_type, value_values, values);
    expand(b, b->has_windows || layer->sees_batch_only ? keys : values);
    expand(b, keys);
    expand(b, values);
    const bool is_cached = !layer->sees_batch_only;
    if (is_cached && layer->caches_keys) {
        store_keys(b, keys);
        store_values(b, values);
    }

    const node heads = attend(b, queries, is_cached ? 0 : uncached(b, key_values, keys),
                              is_cached ? 0 : uncached(b, value_values, values),
                              tm_outline_sparse_mask(b, mask_of(b), x, x));
    return rotate_for(b, value_type, values_of(b, heads), heads);
}

// The norm and the rotation of queries or keys. A norm is of each head, or of them all.
static node position(builder *b, const char *norm_role, int64_t values, node x) {
    const tm_weight *scale = find(b, norm_role);
    const bool is_whole = scale && scale->tensor->sides[0] == values && values_of(b, x) == values &&
                          values > b->layer->key_length;
    const node rows = is_whole ? view(norm(b, x)) : scale ? norm_of(b, values, view(x)) : view(x);
    const bool has_table = tm_part_find(&b->parts->input, "position_embd.*") != NULL;
    const bool skips = b->architecture.has_rope_only_in_windows && !b->layer->window;
    return has_table || skips || b->architecture.has_no_rope ? rows : rope(b, values, rows);
}

// ZAYA convolves its queries and keys together, and adds their mean to each.
static node convolved_attention(builder *b, node x) {
    const node queries = matmul(b, "attn_q", x), keys = matmul(b, "attn_k", x);
    const node both = view(fresh(b, values_of(b, queries) + values_of(b, keys), queries, keys));
    const node joined = expand(b, copy(b, both)), values = expand(b, matmul(b, "attn_v", x));
    const node taps = view(copy(b, joined)), first = copy(b, taps);
    const node convolved = view(copy(b, view(apply(b, first, copy(b, taps)))));
    const node mean = view(fresh(b, values_of(b, queries), both));
    const node own_queries = copy(b, fresh(b, values_of(b, queries), convolved, mean));
    return attend_grouped(b, own_queries, fresh(b, values_of(b, keys), convolved, mean), values, x);
}

static node grouped_attention(builder *b, node x) {
    const tm_layer *layer = b->layer;
    if (find(b, "cca_*")) return convolved_attention(b, x);
    const int64_t query_values = layer->heads * layer->key_length;
    const node all = matmul(b, "attn_qkv", x), projected = either(matmul(b, "attn_q", x), all);
    const node raw_keys = either(matmul(b, "attn_k", x), all);
    node values = either(matmul(b, "attn_v", x), raw_keys);
    if (find(b, "attn_v_exps.*"))
        values = tm_outline_experts(b, NULL, x, matmul_if(b, "attn_v_gate", x));
    const node embedded = matmul(b, "attn_ve_gate", x); // gates a table of values
    if (embedded) values = apply(b, view(values), embedded);
    if (b->architecture.norms_values)
        values = fresh(b, layer->kv_heads * layer->value_length, view(values));
    const node queries = position(b, "attn_q_norm.*", query_values, projected);
    const node keys = position(b, "attn_k_norm.*", layer->kv_heads * layer->key_length, raw_keys);
    const node heads = attend_grouped(b, queries, keys, values, x);
    if (find(b, "attn_xsa_alpha*")) { // it takes a token's own value out of the result
        const node own = fresh(b, values_of(b, heads), values);
        return apply(b, view(heads),
                     apply(b, own, fresh(b, layer->heads, apply(b, view(heads), own))));
    }
    const int64_t others = all ? layer->kv_heads * (layer->key_length + layer->value_length) : 0;
    if (values_of(b, projected) != 2 * query_values + others) return heads;
    // Half of the queries' projection is a gate.
    return apply(b, view(heads), apply(b, fresh(b, values_of(b, heads), view(projected)), 0));
}

// ---- Latent attention ----

// A layer that leaves RoPE out of a model that has it reads zeros in its place.
static node rotated_part(builder *b, int64_t values, node x) {
    if (b->architecture.has_no_rope || values == 0) return view(x);
    const bool is_left_out = json_is_array(tm_model_key(b->model, "attention.rope_pattern")) &&
                             count_of(b, "attention.rope_pattern") == 0;
    return is_left_out ? in_place(b, TM_OP_ROWS, values, add(b, TM_OP_INPUT, .values = values))
                       : rope(b, values, view(x));
}

// Older files cache each head's own keys and values.
static node expanded_attention(builder *b, node x, node projected) {
    const tm_layer *layer = b->layer;
    const int64_t rank = find(b, "attn_kv_b.weight")->tensor->sides[0];
    const int64_t key_values = layer->heads * layer->key_length;
    const node latent = matmul(b, "attn_kv_a_mqa", x);
    const int64_t rotated = tm_clamp(values_of(b, latent) - rank, 0, layer->key_length);
    const node both = matmul(b, "attn_kv_b", norm_of(b, rank, view(latent)));
    const node repeated = fresh(b, layer->heads * rotated, rope(b, rotated, view(latent)));
    const node queries = rope(b, key_values, view(projected));
    const node keys = fresh(b, key_values, view(both), repeated);
    return attend_grouped(b, queries, keys,
                          fresh(b, layer->heads * layer->value_length, view(both)), x);
}

static node absorbed_attention(builder *b, node x, node low, node projected) {
    const tm_layer *layer = b->layer;
    const int64_t rotated = tm_max(0, layer->key_length - layer->value_length);
    node queries = matmul(b, "attn_k_b", view(projected)), keys = matmul(b, "attn_kv_a_mqa", x);
    if (rotated > 0) {
        const node normed = norm_of(b, layer->value_length, view(keys));
        queries = fresh(b, layer->heads * layer->key_length, view(queries),
                        rotated_part(b, layer->heads * rotated, projected));
        keys = fresh(b, layer->key_length, view(normed), rotated_part(b, rotated, keys));
    }
    expand(b, queries);
    if (!layer->reads_other_cache) store_keys(b, keys);
    const node mask = tm_outline_sparse_mask(b, mask_of(b), x, either(low, x));
    const node heads = attend(b, queries, 0, 0, mask);
    return expand(b, copy(b, view(matmul_if(b, "attn_v_b", view(heads)))));
}

// ---- Compressed attention ----

static node compressed_mask(builder *b, int64_t compression) {
    node *mask = b->compressed_masks;
    while (mask < b->compressed_masks + MOST_COMPRESSIONS - 1 && *mask &&
           b->outline->ops[*mask - 1].compression != compression)
        mask++;
    return shared_input(b, mask,
                        (tm_op){.score_values = {mask_values(b)}, .compression = compression});
}

// DeepSeek-V4 attends to its window and to the compressed rows at once, and so joins their copies.
static node compressed_attention(builder *b, node x, node low, node projected) {
    const tm_layer *layer = b->layer;
    const int64_t compression = count_of(b, "attention.compress_ratios");
    const bool shares_rows = tm_model_key(b->model, "attention.kv_source_layers") != NULL;
    const node rows = shares_rows ? view(projected) : norm(b, view(projected));
    const node queries = expand(b, rope(b, values_of(b, projected), rows));
    store_keys(b, rope(b, layer->key_length, view(norm(b, matmul(b, "attn_kv", x)))));
    node keys = 0, mask = mask_of(b);
    if (compression > 0) {
        const double each = (double)(layer->key_length * streams_of(b)) / 2;
        if (shares_rows)
            keys = add(b, TM_OP_PART, .key_values = {each}, .compression = compression);
        keys = add(b, TM_OP_PART, .sources = {keys}, .key_values = {each, each},
                   .compression = compression);
        const node far = tm_outline_sparse_mask(b, compressed_mask(b, compression), x, low);
        mask = add(b, TM_OP_PART, .sources = {mask, far},
                   .score_values = {mask_values(b), mask_values(b)}, .compression = compression);
    }
    const node heads = attend(b, queries, keys, 0, mask);
    const node groups = matmul(b, "attn_output_a", view(rope(b, values_of(b, heads), view(heads))));
    return matmul_if(b, "attn_output_b", copy(b, view(groups)));
}

node tm_outline_attention(builder *b, node x) {
    if (b->layer->heads == 0) return 0;
    const bool is_expanded = !b->layer->is_latent && find(b, "attn_kv_b.weight");
    node heads;
    expand(b, tm_outline_index_keys(b, x));
    if (b->layer->is_latent || is_expanded) {
        const node reduced = matmul(b, "attn_q_a", x), low = reduced ? norm(b, reduced) : 0;
        const node projected = low ? matmul(b, "attn_q_b", low) : matmul(b, "attn_q", x);
        if (b->layer->has_own_slots) return compressed_attention(b, x, low, projected);
        heads = is_expanded ? expanded_attention(b, x, projected)
                            : absorbed_attention(b, x, low, projected);
    } else {
        heads = grouped_attention(b, x);
    }
    const node gate = matmul(b, "attn_gate", x);
    if (gate) heads = apply(b, view(heads), apply(b, gate, 0));
    return matmul_if(b, "attn_output", view(norm_if(b, "attn_sub_norm.*", view(heads))));
}
