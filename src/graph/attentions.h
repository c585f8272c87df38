// What the rules for attention share.
#pragma once

#include "graph/builder.h"
#include "ops/attention.h"

// The sources of a FLASH_ATTN_EXT node, and then the second part of queries that have two.
enum {
    TM_QUERIES,
    TM_KEYS,
    TM_VALUES,
    TM_MASK,
    TM_SINKS,
    TM_KEY_ROWS,
    TM_QUERY_ENDS,
    TM_ATTENTION_SOURCES
};

// Sets all but the pointers. False unless the node is in a form that we compute.
bool tm_read_attention(const tm_builder *builder, const gg_tensor *node, tm_attention *attention);

void tm_add_attention(tm_builder *builder, const tm_attention *attention, tm_span result,
                      const tm_span sources[TM_ATTENTION_SOURCES]);
