#include "search/layers.h"

#include <math.h>

#include "base/memory.h"
#include "types/synthetic.h"

enum {
    HEAD = 128,
    HEADS_PER_KV_HEAD = 8,
    SHORT_CONTEXT = 256,
    LONG_CONTEXT = 4096,
    EXPERTS = 16,
    EXPERT_WIDTH = 768,
    LATENT_RANK = 512,
    LATENT_ROTATED = 64,
    LATENT_CONTEXT = 1024,
    // The types share the caches, so none has to outgrow the largest by itself.
    MOST_CACHE_BYTES = 64 << 20,
};

static const tunemul_type types[TM_LAYER_TYPES] = {TUNEMUL_Q4_K, TUNEMUL_Q6_K, TUNEMUL_Q8_0,
                                                   TUNEMUL_F16};

tunemul_status tm_layer_inputs_open(const tm_machine *machine, tm_layer_inputs *inputs) {
    // People with many cores run wider models.
    *inputs = (tm_layer_inputs){.width = tm_machine_threads(machine) >= 8 ? 4096 : 2048};
    for (int i = 0; i < TM_LAYER_TYPES; i++) {
        inputs->weights[i].cache_bytes = tm_min(machine->topology.cache_bytes, MOST_CACHE_BYTES);
        tunemul_product product =
            tunemul_dense_product(types[i], 1, 2 * inputs->width, inputs->width, NULL, NULL, NULL);
        TM_TRY(tm_workload_attach(&inputs->weights[i], &product));
    }
    inputs->x = tm_allocate(TM_MOST_LAYER_TOKENS * inputs->width * (int64_t)sizeof(float));
    if (!inputs->x) return TUNEMUL_NO_MEMORY;
    tm_random random = {1};
    tm_random_activations(inputs->x, TM_MOST_LAYER_TOKENS, inputs->width, false, &random);
    for (int token = 0; token < TM_MOST_LAYER_TOKENS; token++)
        for (int slot = 0; slot < TM_USED_EXPERTS; slot++) // each slot has experts of its own
            inputs->routes[token][slot] =
                slot +
                TM_USED_EXPERTS * (int32_t)tm_random_below(&random, EXPERTS / TM_USED_EXPERTS);
    return TUNEMUL_OK;
}

void tm_layer_inputs_free(tm_layer_inputs *inputs) {
    for (int i = 0; i < TM_LAYER_TYPES; i++) tm_workload_free(&inputs->weights[i]);
    tm_release(inputs->x);
}

void tm_layer_inputs_rewind(tm_layer_inputs *inputs) {
    for (int i = 0; i < TM_LAYER_TYPES; i++) inputs->weights[i].cursor = 0;
}

typedef struct builder {
    tm_sketch *sketch;
    tm_layer_inputs *inputs;
    int64_t tokens;
} builder;

#define NODE(op, extents, ...)                                                                     \
    tm_sketch_node(b->sketch, op, extents, (gg_tensor *[]){__VA_ARGS__, NULL})
#define EXTENTS(...) ((tm_extents){__VA_ARGS__})

static tm_extents extents_of(const gg_tensor *tensor) {
    return EXTENTS(tensor->extents[0], tensor->extents[1], tensor->extents[2]);
}

static gg_tensor *with_constant(gg_tensor *node, float value) {
    memcpy(node->parameters, &value, sizeof value);
    return node;
}

static gg_tensor *stored(const builder *b, tunemul_type type, tm_extents extents) {
    int pool = 0;
    while (pool + 1 < TM_LAYER_TYPES && types[pool] != type) pool++;
    gg_tensor *tensor = tm_sketch_input(b->sketch, type, extents, NULL);
    tensor->data = (void *)tm_workload_take(&b->inputs->weights[pool], gg_span(tensor));
    return tensor;
}

static gg_tensor *activations(const builder *b, tm_extents extents) {
    return tm_sketch_input(b->sketch, TUNEMUL_F32, extents, b->inputs->x);
}

static gg_tensor *norm(const builder *b, gg_tensor *x) {
    return with_constant(NODE("RMS_NORM", extents_of(x), x), 1e-6F);
}

static gg_tensor *matmul(const builder *b, tunemul_type type, int64_t n, gg_tensor *x) {
    return NODE("MUL_MAT", EXTENTS(n, x->extents[1], x->extents[2]),
                stored(b, type, EXTENTS(x->extents[0], n, x->extents[2])), x);
}

// The queries are [head][query], and the result is [query][head].
static gg_tensor *attend(const builder *b, gg_tensor *queries, gg_tensor *keys, gg_tensor *values) {
    return with_constant(NODE("FLASH_ATTN_EXT",
                              EXTENTS(values->extents[0], queries->extents[2], b->tokens), queries,
                              keys, values),
                         1 / sqrtf(HEAD));
}

static gg_tensor *attend_to_cache(const builder *b, gg_tensor *queries, int64_t context) {
    const int64_t heads = queries->extents[0] / HEAD;
    gg_tensor *cache[2];
    for (int i = 0; i < 2; i++)
        cache[i] = tm_sketch_permute(
            b->sketch, stored(b, TUNEMUL_F16, EXTENTS(HEAD, heads / HEADS_PER_KV_HEAD, context)));
    gg_tensor *by_head = tm_sketch_reshape(b->sketch, queries, EXTENTS(HEAD, heads, b->tokens));
    return attend(b, tm_sketch_permute(b->sketch, by_head), cache[0], cache[1]);
}

// Returns the residual sum. The new keys and values are computed, but not written to the cache.
static gg_tensor *attention_block(const builder *b, tunemul_type type, int64_t head_values) {
    const int64_t width = b->inputs->width;
    gg_tensor *x = activations(b, EXTENTS(width, b->tokens, 1)), *normed = norm(b, x);
    gg_tensor *queries = matmul(b, type, head_values, normed);
    for (int i = 0; i < 2; i++) matmul(b, type, head_values / HEADS_PER_KV_HEAD, normed);
    gg_tensor *heads = tm_sketch_reshape(b->sketch, attend_to_cache(b, queries, SHORT_CONTEXT),
                                         extents_of(queries));
    gg_tensor *out = matmul(b, type, width, heads);
    return NODE("ADD", extents_of(x), out, x);
}

static gg_tensor *dense_layer(const builder *b, tunemul_type type, tunemul_type down_type) {
    const int64_t width = b->inputs->width;
    gg_tensor *x = attention_block(b, type, width), *normed = norm(b, x);
    gg_tensor *gate = matmul(b, type, 2 * width, normed), *up = matmul(b, type, 2 * width, normed);
    gg_tensor *down = matmul(b, down_type, width, NODE("GLU", extents_of(up), gate, up));
    return NODE("ADD", extents_of(x), down, x);
}

static gg_tensor *experts(const builder *b, tunemul_type type, int64_t n, gg_tensor *x,
                          gg_tensor *routes) {
    return NODE("MUL_MAT_ID", EXTENTS(n, TM_USED_EXPERTS, b->tokens),
                stored(b, type, EXTENTS(x->extents[0], n, EXPERTS)), x, routes);
}

static gg_tensor *experts_layer(const builder *b) {
    const int64_t width = b->inputs->width;
    gg_tensor *routes = tm_sketch_input(b->sketch, GG_TYPE_I32,
                                        EXTENTS(TM_USED_EXPERTS, b->tokens, 1), b->inputs->routes);
    gg_tensor *x =
        tm_sketch_reshape(b->sketch, norm(b, attention_block(b, TUNEMUL_Q8_0, width / 2)),
                          EXTENTS(width, 1, b->tokens));
    gg_tensor *gate = experts(b, TUNEMUL_Q4_K, EXPERT_WIDTH, x, routes);
    gg_tensor *up = experts(b, TUNEMUL_Q4_K, EXPERT_WIDTH, x, routes);
    return experts(b, TUNEMUL_Q6_K, width, NODE("GLU", extents_of(up), gate, up), routes);
}

// As graph/rules/latent_attention.c describes it.
static gg_tensor *latent_attention(const builder *b) {
    const int64_t heads = b->inputs->width / (2 * HEAD), cached = LATENT_RANK + LATENT_ROTATED;
    gg_tensor *plain = norm(b, activations(b, EXTENTS(HEAD, b->tokens, heads)));
    gg_tensor *rotated = norm(b, activations(b, EXTENTS(LATENT_ROTATED, heads, b->tokens)));
    gg_tensor *absorbed = tm_sketch_permute(b->sketch, matmul(b, TUNEMUL_Q8_0, LATENT_RANK, plain));
    gg_tensor *queries = NODE("CONCAT", EXTENTS(cached, heads, b->tokens), absorbed, rotated);
    gg_tensor *keys = stored(b, TUNEMUL_F16, EXTENTS(cached, LATENT_CONTEXT, 1));
    gg_tensor *values = tm_sketch_reshape(b->sketch, keys, EXTENTS(LATENT_RANK, LATENT_CONTEXT, 1));
    memcpy(values->strides, keys->strides, sizeof values->strides);
    gg_tensor *attended = attend(b, tm_sketch_permute(b->sketch, queries), keys, values);
    gg_tensor *expanded = matmul(b, TUNEMUL_Q8_0, HEAD, tm_sketch_permute(b->sketch, attended));
    return norm(b, norm(b, expanded)); // the last node's source could not be fused away
}

gg_tensor *tm_sketch_layer(tm_sketch *sketch, tm_layer_inputs *inputs, tm_layer layer) {
    const builder *b = &(builder){sketch, inputs, layer.tokens};
    switch (layer.kind) {
    case TM_DENSE_LAYER: return dense_layer(b, TUNEMUL_Q4_K, TUNEMUL_Q6_K);
    case TM_FLOAT_LAYER: return dense_layer(b, TUNEMUL_F16, TUNEMUL_F16);
    case TM_EXPERTS_LAYER: return norm(b, experts_layer(b));
    case TM_LONG_ATTENTION:
        return attend_to_cache(b, activations(b, EXTENTS(inputs->width, b->tokens, 1)),
                               LONG_CONTEXT);
    default: return latent_attention(b);
    }
}
