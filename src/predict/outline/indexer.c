// Sparse attention. An indexer keeps short keys of its own, scores them all for each token, and
// makes a mask that shows attention only the best.
#include <stdio.h>

#include "predict/outline/builder.h"

// The tokens that an indexer with pools averages into one key, or else 0.
static int64_t pool_of(const builder *b) {
    if (b->layer->has_own_slots) return 0;
    return tm_max(count_of(b, "attention.indexer.kpool"), count_of(b, "attention.compress_ratios"));
}

// MiniMax chooses whole blocks for each KV head, unless several sequences share the cache.
static bool chooses_blocks(const builder *b) { return b->layer->index_values > 0; }
static bool is_idle(const builder *b) {
    const tm_settings *settings = b->settings;
    return chooses_blocks(b) &&
           (!settings->flash_attention || (settings->unified && settings->slots > 1));
}

static node keyed(builder *b, double values, node x, node z) {
    return add(b, TM_OP_PART, .sources = {x, z}, .key_values = {values});
}

static node scored(builder *b, double values, int64_t compression, node x, node z) {
    return add(b, TM_OP_PART, .sources = {x, z}, .score_values = {values},
               .compression = compression);
}

// The weighted mean of every few tokens' rows. 0 if the layer has no such compressor.
static node compress(builder *b, const char *prefix, node x) {
    node sides[2] = {0}, projections[2] = {0};
    for (int i = 0; i < 2; i++) {
        char name[TM_NAME_BYTES];
        snprintf(name, sizeof name, "%s_compressor_%s", prefix, i ? "gate" : "kv");
        projections[i] = matmul(b, name, x);
        if (!projections[0]) return 0;
        sides[i] = copy(b, copy(b, copy(b, either(projections[i], projections[0]))));
    }
    const int64_t values = values_of(b, sides[0]) / tm_max(b->layer->compression, 1);
    const node rows = expand(b, fresh(b, values, apply(b, sides[0], sides[1])));
    store(b, values, rows, projections[0], projections[1]);
    return rows;
}

// The graph is reserved as if every pool of every sequence were new.
static node update_pools(builder *b, int64_t length, bool is_gated) {
    const double members = (double)(length * b->settings->slots);
    const double pooled = members / (double)pool_of(b);
    const node rows = keyed(b, is_gated ? 2 * members : members, 0, 0);
    if (!is_gated) return keyed(b, pooled, view(keyed(b, pooled, view(rows), 0)), view(rows));
    const node gates = keyed(b, members, view(keyed(b, members, view(rows), 0)), 0);
    const node shares = keyed(b, members, view(gates), 0);
    return keyed(b, pooled, view(shares), keyed(b, members, view(rows), 0));
}

node tm_outline_index_keys(builder *b, node x) {
    if (b->layer->has_own_slots) {
        const node rows = compress(b, "attn", x), keys = matmul(b, "indexer.attn_k", rows);
        compress(b, "indexer", x);
        return keys ? store(b, 0, keys) : 0;
    }
    if (!b->layer->index_keys || is_idle(b)) return 0;
    const node raw = either(matmul(b, "indexer.attn_k", x), matmul(b, "indexer.k_proj", x));
    const node gate = matmul(b, "indexer_compressor_gate", x);
    const int64_t length = values_of(b, raw);
    const node keys = pool_of(b) ? fresh(b, b->layer->index_keys, raw, gate,
                                         add(b, TM_OP_INPUT, .values = length))
                                 : copy(b, rope(b, length, view(layer_norm(b, raw))));
    const node stored =
        store(b, length, view(keys), shared_input(b, &b->index_cells, (tm_op){.values = 2}));
    return pool_of(b) ? store(b, 0, view(update_pools(b, length, gate != 0))) : stored;
}

static node block_mask(builder *b, node mask, node scores) {
    const double heads = (double)b->layer->kv_heads / (double)streams_of(b); // a stream at a time
    const node rows = scored(b, heads, 0, view(scored(b, heads, 0, scores, 0)), 0);
    const node floats = shared_input(b, &b->index_mask,
                                     (tm_op){TM_OP_PART, .sources = {mask}, .score_values = {1}});
    const node hidden =
        add(b, TM_OP_PART, .sources = {view(rows), view(floats)}, .is_stored = true);
    return scored(b, heads / 2, 0, view(hidden), view(rows));
}

// DeepSeek-V4.1's later indexers choose only among the blocks that an earlier one liked.
static node among_candidates(builder *b, node scores, int64_t compression) {
    static const char key[] = "attention.indexer.candidate_source_layer";
    const int64_t block = count_of(b, "attention.indexer.candidate_block_size");
    if (block == 0 || !tm_model_key(b->model, key) || b->index < count_of(b, key)) return scores;
    if (b->index == count_of(b, key)) return b->candidate_scores = scores;
    const tm_op blocks = {.score_values = {3.0 / (double)block}, .compression = compression};
    if (!b->candidates)
        b->candidates = scored(b, 1 / (double)block, compression, tm_outline_add(b, blocks),
                               view(b->candidate_scores));
    const node repeated = scored(b, 1, compression, b->candidates, 0);
    return add(b, TM_OP_PART,
               .sources = {scores, view(scored(b, 1, compression, view(repeated), 0))},
               .score_values = {1}, .compression = compression, .may_overwrite = true);
}

static node pooled_mask(builder *b, node queries, node weights) {
    enum {
        LISTED_VALUES = 11,
        SPARE_POOLS = 64
    }; // the first for each pool, in the lists of its cells
    const int64_t pool = pool_of(b), length = count_of(b, "attention.indexer.key_length");
    const double pools = (double)b->settings->slots / (double)(streams_of(b) * pool);
    const node keys = add(b, TM_OP_PART, .state_values = SPARE_POOLS * length / b->settings->slots,
                          .key_values = {(double)(length * b->settings->slots) / (double)pool});
    const node mask =
        shared_input(b, &b->index_mask,
                     (tm_op){.values = SPARE_POOLS / 2,
                             .score_values = {pools / 2},
                             .key_values = {LISTED_VALUES * pools * (double)streams_of(b)}});
    const node scores = add(b, TM_OP_INDEXER, .sources = {view(queries), view(keys), weights, mask},
                            .values = SPARE_POOLS, .score_values = {pools});
    b->chosen_keys = add(b, TM_OP_PART, .sources = {scores}, .score_values = {pools},
                         .most_keys = count_of(b, "attention.indexer.top_k") / pool);
    return scored(b, mask_values(b), 0, b->chosen_keys, scores);
}

node tm_outline_sparse_mask(builder *b, node mask, node x, node query_input) {
    if (is_idle(b) || !mask) return mask;
    const int64_t compression = b->outline->ops[mask - 1].compression;
    const bool has_indexer = b->layer->index_keys > 0 || compression > 0;
    node queries = !has_indexer ? 0
                                : either(matmul(b, "indexer.attn_q_b", query_input),
                                         matmul(b, "indexer.q_proj", x));
    if (!queries) {
        const bool borrows = b->chosen_keys && (compression || !b->layer->window) &&
                             b->outline->ops[b->chosen_keys - 1].compression == compression;
        if (!borrows) return mask;
        return scored(b, mask_values(b), compression, pool_of(b) ? 0 : mask, view(b->chosen_keys));
    }
    const node weights = matmul(b, "indexer.proj", x);
    if (find(b, "indexer.q_norm.*")) queries = norm(b, view(queries));
    else if (!pool_of(b)) queries = rope(b, values_of(b, queries), view(queries));
    if (pool_of(b)) return pooled_mask(b, queries, weights);
    if (chooses_blocks(b))
        return block_mask(
            b, mask,
            add(b, TM_OP_INDEXER, .sources = {view(queries)},
                .score_values = {(double)b->layer->kv_heads / (double)streams_of(b)}));
    if (!b->architecture.indexes_unrotated) queries = copy(b, queries);
    // A compressor of its own comes with a mask of its own.
    const tm_op own = {.score_values = {0.5}, .compression = compression};
    const node shown =
        find(b, "indexer_compressor_kv.*") ? shared_input(b, &b->index_mask, own) : mask;
    const node scores = add(b, TM_OP_INDEXER, .sources = {view(queries), weights, shown},
                            .score_values = {1}, .compression = compression);
    tm_op best = {TM_OP_PART, .sources = {among_candidates(b, scores, compression)},
                  .score_values = {1}, .compression = compression,
                  .most_keys = count_of(b, "attention.indexer.top_k")};
    best.sources[0] = tm_outline_add(b, best);
    b->chosen_keys = tm_outline_add(b, best); // a contiguous copy
    return scored(b, mask_values(b), compression, mask, view(b->chosen_keys));
}
