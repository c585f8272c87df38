// Flash attention, on a cache of any type that has a decoder.
#include "graph/attentions.h"
#include "graph/rules.h"

bool tm_rule_attention(tm_builder *builder, tm_value *node) {
    tm_attention attention;
    if (!tm_read_attention(builder, node->tensor, &attention)) return false;
    tm_span sources[TM_ATTENTION_SOURCES];
    for (int i = 0; i < TM_ATTENTION_SOURCES; i++)
        sources[i] = tm_span_of(builder, node->tensor->sources[i]);
    tm_add_attention(builder, &attention, tm_span_of(builder, node->tensor), sources);
    return true;
}
