// Latent attention caches one compressed row for each token. The graph multiplies each head's
// queries into that row's space, attends there, and multiplies the result out again. For a long
// prompt it is less work to expand the cache into one head's keys and values at a time, and attend
// to those.
#include "graph/attentions.h"
#include "graph/copies.h"
#include "graph/matmuls.h"
#include "graph/rules.h"
#include "ops/latent.h"

enum { FLOAT = sizeof(float) };

typedef struct layer {
    tm_value *absorbing, *joining, *attending, *expanding; // the nodes, in order
    tm_attention attention;
    const gg_tensor *key_weights, *value_weights, *plain_queries, *rotated_queries;
    int64_t rank, plain, rotated, value_length; // the last three are a head's
    tunemul_product keys, values;               // of one head
    const tm_blocking *key_kernel, *value_kernel;
} layer;

// The queries are read when the cache is ready, by which time the host may have reused their
// memory.
static bool stays_as_it_is(const tm_builder *builder, const gg_tensor *tensor) {
    return tm_value_is_lasting(tm_graph_value(&builder->index, tensor)) &&
           gg_has_float_rows(tensor);
}

static bool has_the_shape(const tm_builder *builder, const layer *layer) {
    const tm_attention *attention = &layer->attention;
    const gg_tensor *joined = layer->joining->tensor, *result = layer->expanding->tensor;
    return gg_uses_only(joined, 2, 0) &&
           gg_is_permuted(joined->sources[0], layer->absorbing->tensor) &&
           gg_is_permuted(layer->attending->tensor->sources[TM_QUERIES], joined) &&
           gg_is_permuted(result->sources[1], layer->attending->tensor) &&
           attention->values_start_keys && attention->kv_heads == 1 && attention->sequences == 1 &&
           attention->mask_heads == 1 && attention->max_bias == 0 &&
           !layer->attending->tensor->sources[TM_SINKS] && attention->value_length == layer->rank &&
           layer->key_weights->extents[2] == attention->heads &&
           layer->value_weights->extents[2] == attention->heads &&
           tm_source(builder, layer->absorbing, 0)->root->position < 0 &&
           tm_source(builder, layer->expanding, 0)->root->position < 0 &&
           layer->rank % TM_TRANSPOSED_ROWS == 0 && layer->plain <= TM_LONGEST_TRANSPOSED_ROW &&
           layer->plain % 8 == 0 && layer->value_length % 8 == 0 && layer->plain < layer->rank &&
           layer->value_length < layer->rank && stays_as_it_is(builder, layer->plain_queries) &&
           stays_as_it_is(builder, layer->rotated_queries) &&
           layer->expanding->root == layer->expanding && tm_value_is_private(layer->expanding);
}

// Heuristic: in F32 multiplies for one head, with the queries at the end of the keys.
static bool is_less_work(const layer *layer, int saving) {
    const double queries = (double)layer->attention.queries, keys = (double)layer->attention.keys;
    const double scores = queries * (keys - queries / 2), rank = (double)layer->rank;
    const double value_cost = tunemul_block_values(layer->value_weights->type) > 1 ? 0.3 : 1;
    const double expanded =
        scores * (double)(layer->plain + layer->rotated + layer->value_length) +
        keys * rank * ((double)layer->plain + value_cost * (double)layer->value_length);
    return 100 * expanded < (100 - saving) * scores * (2 * rank + (double)layer->rotated);
}

static bool match(const tm_builder *builder, tm_value *absorbing, layer *layer) {
    *layer = (struct layer){.absorbing = absorbing, .joining = tm_value_sole_reader(absorbing)};
    if (!tm_value_is(layer->joining, "CONCAT")) return false;
    layer->attending = tm_value_sole_reader(layer->joining);
    if (!tm_value_is(layer->attending, "FLASH_ATTN_EXT")) return false;
    layer->expanding = tm_value_sole_reader(layer->attending);
    tm_matmul_node matmul;
    // An older host shows each request the keys of all others too, which would be expanded in vain.
    if (builder->index.host->build.version < TM_GGML_VERSION(1, 0, 0) ||
        !tm_value_is(layer->expanding, "MUL_MAT") ||
        !tm_can_read_sources(builder, layer->attending) ||
        !tm_can_read_sources(builder, layer->expanding) ||
        !tm_takes_matmul(builder, absorbing, &matmul) ||
        !tm_takes_matmul(builder, layer->expanding, &matmul) ||
        !tm_read_attention(builder, layer->attending->tensor, &layer->attention))
        return false;
    layer->key_weights = absorbing->tensor->sources[0];
    layer->value_weights = layer->expanding->tensor->sources[0];
    layer->plain_queries = absorbing->tensor->sources[1];
    layer->rotated_queries = layer->joining->tensor->sources[1];
    layer->rank = layer->key_weights->extents[1];
    layer->plain = layer->key_weights->extents[0];
    layer->rotated = layer->rotated_queries->extents[0];
    layer->value_length = layer->value_weights->extents[1];
    if (!has_the_shape(builder, layer) || !is_less_work(layer, builder->core->latent_saving))
        return false;
    const int64_t keys = layer->attention.keys;
    layer->keys =
        tunemul_dense_product(TUNEMUL_F32, keys, layer->plain, layer->rank, NULL, NULL, NULL);
    layer->keys.y_strides.row = (layer->plain + layer->rotated) * FLOAT;
    layer->values = tunemul_dense_product(layer->value_weights->type, keys, layer->value_length,
                                          layer->rank, NULL, NULL, NULL);
    layer->values.w_strides.row = gg_stride(layer->value_weights, 1);
    layer->key_kernel = tm_cpu_blocking_for(builder, &layer->keys);
    layer->value_kernel = tm_cpu_blocking_for(builder, &layer->values);
    return layer->key_kernel && layer->value_kernel;
}

bool tm_rule_latent_queries(tm_builder *builder, tm_value *node) {
    layer layer;
    if (!match(builder, node, &layer)) return false;
    return node->planned.is_replaced = layer.joining->planned.is_replaced = true;
}

static tm_span part_of(tm_span span, int64_t offset, int64_t bytes) {
    return (tm_span){tm_address_plus(span.at, offset), bytes};
}

// As [query][head][plain, then rotated].
static tm_span join_queries(tm_builder *builder, const layer *layer) {
    const int64_t head = layer->keys.y_strides.row, query = layer->attention.heads * head;
    const tm_span all = tm_schedule_buffer(builder->schedule, layer->attention.queries * query);
    const gg_tensor *plain = layer->plain_queries, *rotated = layer->rotated_queries;
    tm_add_copy(builder, plain, (tm_operand){all, {query, head}}, plain);
    tm_add_copy(builder, rotated,
                (tm_operand){part_of(all, layer->plain * FLOAT, 0), {head, query}}, rotated);
    return all;
}

static tm_span transpose_key_weights(tm_builder *builder, const layer *layer) {
    const gg_tensor *from = layer->key_weights;
    const tm_transposing rows = {tm_type_find(from->type), layer->plain, gg_stride(from, 1),
                                 layer->rank * FLOAT};
    const int64_t head = layer->plain * rows.to_stride, piece = TM_TRANSPOSED_ROWS * FLOAT;
    const tm_span all = tm_schedule_buffer(builder->schedule, from->extents[2] * head);
    tm_schedule_add_step(
        builder->schedule,
        &(tm_step){"transpose",
                   tm_transpose_weights,
                   &rows,
                   sizeof rows,
                   {layer->rank / TM_TRANSPOSED_ROWS, from->extents[2], 1},
                   .row_cost = 4 * TM_TRANSPOSED_ROWS * layer->plain,
                   .operands = {{part_of(all, 0, head - rows.to_stride + piece), {piece, head}},
                                {part_of(tm_span_of(builder, from), 0,
                                         TM_TRANSPOSED_ROWS * rows.from_stride),
                                 {TM_TRANSPOSED_ROWS * rows.from_stride, gg_stride(from, 2)}}}});
    return all;
}

// Gives the compressed rows in each matmul's format, and puts the rotated part after each key.
static void read_cache(tm_builder *builder, const layer *layer, tm_span keys,
                       tm_span quantized[2]) {
    gg_tensor *const *in = layer->attending->tensor->sources;
    const tm_cache_reading cache = {tm_type_find(in[TM_KEYS]->type), layer->attention.key_length,
                                    in[TM_KEY_ROWS] != NULL, gg_stride(in[TM_KEYS], 1)};
    const int64_t count = layer->attention.keys, bytes = cache.length * FLOAT;
    const tm_span decoded = tm_schedule_buffer(builder->schedule, count * bytes);
    tm_step step = {
        "read cache",
        tm_read_cache_row,
        &cache,
        sizeof cache,
        {count, 1, 1},
        .row_cost = cache.length,
        .operands = {{part_of(decoded, 0, bytes), {bytes}}, tm_rows_of(builder, in[TM_KEYS])}};
    if (cache.is_indexed) {
        step.operands[1] = (tm_operand){.row = tm_span_of(builder, in[TM_KEYS])};
        step.operands[2] = (tm_operand){part_of(tm_span_of(builder, in[TM_KEY_ROWS]), 0, 4), {4}};
    }
    tm_schedule_add_step(builder->schedule, &step);
    const tm_operand compressed = {part_of(decoded, 0, layer->rank * FLOAT), {bytes}};
    const tm_format *formats[] = {layer->key_kernel->kernel->format,
                                  layer->value_kernel->kernel->format};
    quantized[0] =
        tm_add_quantizing(builder, formats[0], compressed, layer->rank, FLOAT, step.extents);
    quantized[1] = formats[1] == formats[0] ? quantized[0]
                                            : tm_add_quantizing(builder, formats[1], compressed,
                                                                layer->rank, FLOAT, step.extents);
    const tm_row_copy copy = {layer->rotated, NULL, 1, FLOAT, FLOAT, FLOAT};
    const int64_t rotated = layer->rotated * FLOAT;
    tm_schedule_add_step(
        builder->schedule,
        &(tm_step){"copy",
                   tm_copy_row,
                   &copy,
                   sizeof copy,
                   {count, 1, 1},
                   .row_cost = cache.length,
                   .operands = {
                       {part_of(keys, layer->plain * FLOAT, rotated), {layer->keys.y_strides.row}},
                       {part_of(decoded, layer->rank * FLOAT, rotated), {bytes}}}});
}

static tm_attention one_head(const layer *layer) {
    tm_attention head = layer->attention;
    const int64_t key = layer->keys.y_strides.row;
    head.heads = 1;
    head.key_length = layer->plain + layer->rotated;
    head.value_length = layer->value_length;
    head.q = (tm_head_rows){TUNEMUL_F32, .row = layer->attention.heads * key};
    head.k = (tm_head_rows){TUNEMUL_F32, .row = key};
    head.v = (tm_head_rows){TUNEMUL_F32, .row = layer->values.y_strides.row};
    head.out = (tm_head_rows){TUNEMUL_F32, .row = gg_stride(layer->expanding->tensor, 1)};
    head.values_start_keys = false;
    return head;
}

bool tm_rule_latent_attention(tm_builder *builder, tm_value *node) {
    tm_value *joining = tm_source(builder, node, TM_QUERIES)->root;
    layer layer;
    // If it no longer matches, a tensor has been pinned since, and the graph will be planned again.
    if (!tm_value_is(joining, "CONCAT") || !joining->planned.is_replaced ||
        !match(builder, tm_source(builder, joining, 0)->root, &layer))
        return false;
    const tm_attention head = one_head(&layer);
    const tm_span queries = join_queries(builder, &layer);
    const tm_span key_weights = transpose_key_weights(builder, &layer);
    tm_span in[TM_ATTENTION_SOURCES] = {
        [TM_KEYS] = tm_schedule_buffer(builder->schedule, head.keys * head.k.row),
        [TM_VALUES] = tm_schedule_buffer(builder->schedule, head.keys * head.v.row),
        [TM_MASK] = tm_span_of(builder, node->tensor->sources[TM_MASK])};
    tm_span rows[2];
    read_cache(builder, &layer, in[TM_KEYS], rows);
    const gg_tensor *result = layer.expanding->tensor, *value_weights = layer.value_weights;
    const int64_t key_bytes = key_weights.bytes / layer.attention.heads;
    for (int64_t i = 0; i < layer.attention.heads; i++) {
        const int64_t value_bytes = gg_stride(value_weights, 2), out_bytes = gg_stride(result, 2);
        tm_add_quantized_matmul(builder, &layer.keys, layer.key_kernel, in[TM_KEYS],
                                part_of(key_weights, i * key_bytes, key_bytes), rows[0]);
        tm_add_quantized_matmul(
            builder, &layer.values, layer.value_kernel, in[TM_VALUES],
            part_of(tm_span_of(builder, value_weights), i * value_bytes, value_bytes), rows[1]);
        in[TM_QUERIES] = part_of(queries, i * head.k.row, queries.bytes - i * head.k.row);
        tm_add_attention(builder, &head,
                         part_of(tm_span_of(builder, result), i * out_bytes, out_bytes), in);
    }
    return layer.expanding->planned.is_replaced = true;
}
