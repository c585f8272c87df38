// Flash attention, on a cache of any type that has a decoder. Queries that the graph joins from two
// parts, as latent attention's are, are read where the parts lie.
#include "graph/attentions.h"
#include "graph/rules.h"

static bool stays_as_it_is(const tm_builder *builder, const tm_value *node, int source) {
    const tm_value *part = tm_source(builder, node, source);
    return tm_value_is_lasting(part) && gg_has_float_rows(part->tensor);
}

bool tm_rule_query_parts(tm_builder *builder, tm_value *node) {
    const tm_value *reader = tm_value_sole_reader(node);
    tm_attention attention;
    if (!tm_value_is(reader, "FLASH_ATTN_EXT") || !gg_uses_only(node->tensor, 2, 0) ||
        !gg_is_permuted(reader->tensor->sources[TM_QUERIES], node->tensor) ||
        !stays_as_it_is(builder, node, 0) || !stays_as_it_is(builder, node, 1) ||
        !tm_can_read_sources(builder, reader) ||
        !tm_read_attention(builder, reader->tensor, &attention))
        return false;
    for (int i = TM_KEYS; i <= TM_KEY_ROWS; i++)
        if (reader->tensor->sources[i] && tm_source(builder, reader, i)->root == node) return false;
    return node->planned.is_replaced = true;
}

// The parts have each query's heads together.
static tm_head_rows rows_of_part(const gg_tensor *part) {
    return (tm_head_rows){TUNEMUL_F32, NULL, gg_stride(part, 2), gg_stride(part, 1),
                          gg_broadcast_stride(part, 3)};
}

bool tm_rule_attention(tm_builder *builder, tm_value *node) {
    tm_attention attention;
    if (!tm_read_attention(builder, node->tensor, &attention)) return false;
    const gg_tensor *tensors[TM_ATTENTION_SOURCES] = {0};
    for (int i = 0; i <= TM_KEY_ROWS; i++) tensors[i] = node->tensor->sources[i];
    const tm_value *joined = tm_source(builder, node, TM_QUERIES)->root;
    if (tm_value_is(joined, "CONCAT") && joined->planned.is_replaced) {
        tensors[TM_QUERIES] = joined->tensor->sources[0];
        tensors[TM_QUERY_ENDS] = joined->tensor->sources[1];
        attention.q = rows_of_part(tensors[TM_QUERIES]);
        attention.q_ends = rows_of_part(tensors[TM_QUERY_ENDS]);
        attention.end_length = tensors[TM_QUERY_ENDS]->extents[0];
    }
    tm_span sources[TM_ATTENTION_SOURCES];
    for (int i = 0; i < TM_ATTENTION_SOURCES; i++) sources[i] = tm_span_of(builder, tensors[i]);
    tm_add_attention(builder, &attention, tm_span_of(builder, node->tensor), sources);
    return true;
}
