// Who makes and who reads each tensor of a graph.
#pragma once

#include "base/arena.h"
#include "graph/tensors.h"
#include "runtime/schedule.h"

typedef struct tm_use {
    struct tm_use *next;
    struct tm_value *node;
} tm_use;

typedef struct tm_value {
    gg_tensor *tensor;
    int position;          // among the graph's nodes, or -1
    const char *op;        // ggml's name for it, as the numbers change; "" if it is no node
    bool computes;         // unlike a view, an empty node or one that the host would skip
    struct tm_value *root; // whose memory it is in: itself, unless it is a view or works in place
    tm_use *uses;          // the nodes that have it for a source

    // The rest is for roots.
    tm_use *readers;  // the computing nodes that have it or a view of it for a source, last first
    bool is_internal; // nothing but this graph's nodes will read it
    bool is_pinned;   // the host's own nodes need it where the host put it

    // These start anew with each attempt at a plan.
    struct tm_planned_value {
        bool is_replaced; // by what was planned for another node
        bool is_foreign;  // left to the host
        bool is_on_device;
        int writes;     // so far
        tm_span buffer; // of ours, in place of the host's memory
        struct tm_memo *memos;
    } planned;
} tm_value;

typedef struct tm_graph_index {
    const tm_ggml_host *host;
    gg_graph *graph;
    tm_arena memory;
    tm_value *nodes;
    int node_count;
    tm_value **slots; // a hash table, by the tensor's address
    size_t slot_mask;
    // What the host was asked about who reads each internal tensor, for tm_graph_confirms.
    int *questions;
    size_t question_length;
} tm_graph_index;

// Free the index's memory whether or not this fails.
tunemul_status tm_graph_index_build(const tm_ggml_host *host, gg_graph *graph,
                                    tm_graph_index *index);

// The tensor is a node or a node's source.
tm_value *tm_graph_value(const tm_graph_index *index, const gg_tensor *tensor);

// Whether a graph with the same nodes, which may be part of another whole, gives the same answers.
bool tm_graph_confirms(const tm_ggml_host *host, gg_graph *graph, const int *questions,
                       size_t length);

static inline bool tm_value_is(const tm_value *value, const char *op) {
    return value && strcmp(value->op, op) == 0;
}

// Nothing else has to find it in the host's memory.
static inline bool tm_value_is_private(const tm_value *value) {
    return value->root->is_internal && !value->root->is_pinned;
}

// Private, and never worked on in place: it can be read at any later time.
static inline bool tm_value_is_lasting(const tm_value *value) {
    for (const tm_use *use = value->root->readers; use; use = use->next)
        if (use->node->root == value->root) return false;
    return tm_value_is_private(value);
}

// The one node that reads an internal tensor, or NULL.
static inline tm_value *tm_value_sole_reader(const tm_value *value) {
    const tm_use *readers = value->root->readers;
    return value->root->is_internal && readers && !readers->next ? readers->node : NULL;
}

// Whether a node between these two writes the tensor's memory or, unless `writes_only`, reads it.
bool tm_graph_touches(const tm_graph_index *index, const tm_value *after, const tm_value *before,
                      const gg_tensor *tensor, bool writes_only);
