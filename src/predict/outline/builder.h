// The words that an outline is written in. ggml reuses memory as soon as it can, so the size of the
// compute buffer depends on the order of the operations. They are therefore built as llama.cpp
// builds them, as a tree of expressions, and put in order wherever it expands its graph.
#pragma once

#include <stdlib.h>

#include "base/size.h"
#include "model/architectures.h"
#include "predict/outline/outline.h"

typedef int32_t node; // as in a tm_op's sources

// The inputs that the layers with one kind of cache share.
typedef struct cache_inputs {
    node key_cells, value_cells, mask, rows;
} cache_inputs;

enum { MOST_COMPRESSIONS = 4 };

// More than any memory holds, and few enough to add and multiply without overflow.
#define MOST_VALUES (INT64_C(1) << 46)

typedef struct builder {
    const tm_model *model;
    const tm_parts *parts;
    const tm_settings *settings;
    tm_architecture architecture;
    tm_outline *outline;
    int64_t width;
    bool has_windows, is_late, is_out_of_memory;

    // The layer at hand.
    int64_t index;
    const tm_part *part;
    const tm_layer *layer;

    // What several layers read. Each is 0 until one needs it.
    node positions, sequences, outputs, index_cells, index_mask;
    cache_inputs caches[2];
    node compressed_masks[MOST_COMPRESSIONS];
    node chosen_keys, candidate_scores, candidates; // of sparse attention
    node first_values, shift_state, shifted;        // of RWKV
    node embeddings, layer_embeddings, ngram_embeddings, earlier_results;
} builder;

node tm_outline_add(builder *b, tm_op op);

// Puts the operation next in order, after those of its sources that have no place yet.
node tm_outline_expand(builder *b, node x);

// With its bias, by a name such as "attn_q". 0 if the layer has no such matrix.
node tm_outline_matmul(builder *b, const char *name, node x, node routes);

// The blocks of a layer. Each gives 0 if the layer has none.
node tm_outline_attention(builder *b, node x);
node tm_outline_recurrence(builder *b, node x);
node tm_outline_feed_forward(builder *b, node x, node router_input);
node tm_outline_channel_mix(builder *b, node x);

// The weighted sum of the experts whose matrices' names end so, as `scores` choose them.
node tm_outline_experts(builder *b, const char *ending, node x, node scores);

// The mask of the keys that a layer's indexer chooses, or `mask` itself if it sees them all.
// `query_input` is the low-rank form of the queries where there is one.
node tm_outline_index_keys(builder *b, node x);
node tm_outline_sparse_mask(builder *b, node mask, node x, node query_input);

#define add(b, ...) tm_outline_add(b, (tm_op){__VA_ARGS__})
#define expand tm_outline_expand

// An operation with a result of its own, and one that may overwrite a source.
#define fresh(b, count, ...) add(b, TM_OP_ROWS, .sources = {__VA_ARGS__}, .values = (count))
#define in_place(b, op_kind, count, ...)                                                           \
    add(b, op_kind, .sources = {__VA_ARGS__}, .values = (count), .may_overwrite = true)
#define part(b, count, ...) add(b, TM_OP_PART, .sources = {__VA_ARGS__}, .values = (count))
#define store(b, count, ...)                                                                       \
    expand(b, add(b, TM_OP_ROWS, .sources = {__VA_ARGS__}, .values = (count), .is_stored = true))

static inline node view(node x) { return -abs(x); }
static inline node either(node x, node otherwise) { return x ? x : otherwise; }

static inline int64_t values_of(const builder *b, node x) {
    return x ? b->outline->ops[abs(x) - 1].values : 0;
}

static inline node fuse(const builder *b, node x) {
    if (x) b->outline->ops[abs(x) - 1].is_fused = true;
    return x;
}

static inline const tm_weight *find(const builder *b, const char *role) {
    return tm_part_find(b->part, role);
}

// For the layer at hand, and bounded so that a few multiply without overflow.
static inline int64_t count_of(const builder *b, const char *key) {
    return tm_min(tm_model_count(b->model, key, b->index, 0), 1 << 20);
}

static inline node shared_input(builder *b, node *shared, tm_op sizes) {
    return *shared ? *shared : (*shared = tm_outline_add(b, sizes));
}

// `z` may be 0.
static inline node apply(builder *b, node x, node z) {
    return in_place(b, TM_OP_ROWS, values_of(b, x), x, z);
}
static inline node copy(builder *b, node x) { return fresh(b, values_of(b, x), x); }
static inline node sum_of(builder *b, node x, node z) {
    return x && z ? apply(b, x, z) : either(x, z);
}

static inline node norm_of(builder *b, int64_t values, node x) {
    return apply(b, in_place(b, TM_OP_ROWS, values, x), 0);
}
static inline node norm(builder *b, node x) { return norm_of(b, values_of(b, x), x); }
static inline node norm_if(builder *b, const char *role, node x) {
    return find(b, role) ? norm(b, x) : x;
}

// Unlike an RMS norm, it never overwrites its source.
static inline node layer_norm(builder *b, node x) { return apply(b, copy(b, x), 0); }

static inline node multiply(builder *b, const tm_weight *weight, node x, node routes) {
    return add(b, TM_OP_MATMUL, weight, {x, routes},
               .values = tm_mul(weight->used, weight->tensor->sides[1]));
}
static inline node matmul(builder *b, const char *name, node x) {
    return tm_outline_matmul(b, name, x, 0);
}
static inline node matmul_if(builder *b, const char *name, node x) {
    return either(matmul(b, name, x), x);
}

static inline node rope(builder *b, int64_t values, node x) {
    return in_place(b, TM_OP_ROWS, values, x, shared_input(b, &b->positions, (tm_op){.values = 1}));
}

// For each token and key.
static inline double mask_values(const builder *b) {
    return b->settings->flash_attention ? 0.5 : 1;
}

static inline int64_t streams_of(const builder *b) {
    return b->settings->unified && !b->layer->has_own_slots ? 1 : b->settings->slots;
}
