#include "graph/index.h"

enum { MOST_ASKED = 32 }; // nodes in one question; the host may copy them to an array of this size

static tm_value **slot_of(const tm_graph_index *index, const gg_tensor *tensor) {
    size_t at = (size_t)((uintptr_t)tensor * 0x9e3779b97f4a7c15U >> 32) & index->slot_mask;
    while (index->slots[at] && index->slots[at]->tensor != tensor) at = (at + 1) & index->slot_mask;
    return &index->slots[at];
}

tm_value *tm_graph_value(const tm_graph_index *index, const gg_tensor *tensor) {
    return *slot_of(index, tensor);
}

// NULL if there is no memory.
static tm_value *find_or_add(tm_graph_index *index, gg_tensor *tensor) {
    tm_value **slot = slot_of(index, tensor);
    if (*slot) return *slot;
    tm_value *added = tm_arena_take(&index->memory, sizeof *added);
    if (added) *added = (tm_value){.tensor = tensor, .position = -1, .op = "", .root = added};
    return *slot = added;
}

static bool find_root(tm_graph_index *index, tm_value *value) {
    gg_tensor *owner = value->tensor;
    while (owner->view_of) owner = owner->view_of;
    value->root = find_or_add(index, owner);
    return value->root != NULL;
}

static bool add_use(tm_graph_index *index, tm_use **list, tm_value *node) {
    if (*list && (*list)->node == node) return true;
    tm_use *use = tm_arena_take(&index->memory, sizeof *use);
    if (!use) return false;
    *use = (tm_use){*list, node};
    *list = use;
    return true;
}

static bool is_view(const tm_value *node) {
    static const char *const names[] = {"RESHAPE", "VIEW", "PERMUTE", "TRANSPOSE", "NONE"};
    for (size_t i = 0; i < TM_COUNT(names); i++)
        if (tm_value_is(node, names[i])) return true;
    return false;
}

static bool add_node(tm_graph_index *index, tm_value *node) {
    const tm_ggml_host *host = index->host;
    const gg_tensor *tensor = node->tensor;
    if (!find_root(index, node)) return false;
    node->op = host->op_name(tensor->op);
    node->computes = !is_view(node) && gg_values(tensor) > 0 &&
                     (!host->marks_nodes || tensor->flags & GG_MUST_COMPUTE);
    // A program may read any tensor afterwards, unless ggml's graph allocator has placed it. Until
    // shortly before ggml marked its nodes, llama.cpp read embeddings there that it had not
    // flagged.
    node->is_internal = node->computes && node->root == node && host->marks_nodes &&
                        host->can_fuse_subgraph_ext && tensor->buffer &&
                        host->backend_buffer_get_usage(tensor->buffer) == GG_USAGE_COMPUTE;
    for (int i = 0; i < GG_SOURCES; i++) {
        if (!tensor->sources[i]) continue;
        tm_value *source = find_or_add(index, tensor->sources[i]);
        if (!source || !find_root(index, source) || !add_use(index, &source->uses, node) ||
            (node->computes && !add_use(index, &source->root->readers, node)))
            return false;
        // Its readers could not be followed past a view that is no node, or that hides its owner.
        if (source->position < 0 || (is_view(node) && node->root != source->root))
            source->root->is_internal = false;
    }
    return true;
}

// A question is a count, and so many nodes: the one asked about, the nodes that use it, and its
// root if that is another. The host says whether anything else reads the first.
static bool ask(const tm_ggml_host *host, gg_graph *graph, gg_tensor **nodes, const int *question) {
    int ops[MOST_ASKED];
    for (int i = 0; i < question[0]; i++) ops[i] = nodes[question[1 + i]]->op;
    return host->can_fuse_subgraph_ext(graph, question + 1, question[0], ops, question + 2,
                                       question[0] - 1);
}

bool tm_graph_confirms(const tm_ggml_host *host, gg_graph *graph, const int *questions,
                       size_t length) {
    gg_tensor **nodes = host->graph_nodes(graph);
    for (size_t at = 0; at < length; at += 1 + (size_t)questions[at])
        if (!ask(host, graph, nodes, questions + at)) return false;
    return true;
}

static bool has_no_other_reader(tm_graph_index *index, const tm_value *node) {
    int *question = index->questions + index->question_length, count = 0;
    question[++count] = node->position;
    for (const tm_use *use = node->uses; use; use = use->next) {
        // A cast is its own source, and the host would not check a node that is named as a user.
        if (count == MOST_ASKED - 2 || use->node == node) return false;
        question[++count] = use->node->position;
    }
    if (node->root != node) question[++count] = node->root->position;
    question[0] = count;
    // A result that no node reads is there for the program, and the allocator keeps it.
    if (!node->uses && gg_values(node->tensor) > 0) return false;
    if (!ask(index->host, index->graph, index->host->graph_nodes(index->graph), question))
        return false;
    index->question_length += 1 + (size_t)count;
    return true;
}

static void find_internal_tensors(tm_graph_index *index) {
    // A callback that has cut the graph here reads the last node and its sources.
    const tm_value *last = &index->nodes[index->node_count - 1];
    last->root->is_internal = false;
    for (int i = 0; i < GG_SOURCES; i++)
        if (last->tensor->sources[i])
            tm_graph_value(index, last->tensor->sources[i])->root->is_internal = false;
    for (const tm_value *node = index->nodes; node <= last; node++)
        if (node->root->is_internal) node->root->is_internal = has_no_other_reader(index, node);
}

tunemul_status tm_graph_index_build(const tm_ggml_host *host, gg_graph *graph,
                                    tm_graph_index *index) {
    *index =
        (tm_graph_index){.host = host, .graph = graph, .node_count = host->graph_n_nodes(graph)};
    gg_tensor **tensors = host->graph_nodes(graph);
    const size_t count = (size_t)index->node_count;
    size_t sources = 0, slots = 4;
    for (size_t i = 0; i < count; i++)
        for (int j = 0; j < GG_SOURCES; j++) sources += tensors[i]->sources[j] != NULL;
    while (slots <= 2 * (count + sources)) slots *= 2; // each may bring its root
    index->slot_mask = slots - 1;
    index->slots = tm_arena_take(&index->memory, slots * sizeof(tm_value *));
    index->nodes = tm_arena_take(&index->memory, count * sizeof *index->nodes);
    index->questions = tm_arena_take(&index->memory, (3 * count + sources) * sizeof(int));
    if (!index->slots || !index->nodes || !index->questions) return TM_OUT_OF_MEMORY();
    for (int i = 0; i < index->node_count; i++) {
        tm_value *node = &index->nodes[i], **slot = slot_of(index, tensors[i]);
        if (*slot) return TM_FAIL(TUNEMUL_UNSUPPORTED, "a node is repeated, or follows its reader");
        *node = (tm_value){.tensor = tensors[i], .position = i};
        *slot = node;
        if (!add_node(index, node)) return TM_OUT_OF_MEMORY();
    }
    if (count > 0) find_internal_tensors(index);
    return TUNEMUL_OK;
}

static bool overlap(const gg_tensor *a, const gg_tensor *b) {
    return a && tm_spans_overlap((tm_span){tm_address_of(a->data), gg_span(a)},
                                 (tm_span){tm_address_of(b->data), gg_span(b)});
}

bool tm_graph_touches(const tm_graph_index *index, const tm_value *after, const tm_value *before,
                      const gg_tensor *tensor, bool writes_only) {
    for (int i = after->position + 1; i < before->position; i++) {
        const tm_value *node = &index->nodes[i];
        if (!node->computes) continue;
        if (overlap(node->tensor, tensor)) return true;
        for (int j = 0; j < GG_SOURCES && !writes_only; j++)
            if (overlap(node->tensor->sources[j], tensor)) return true;
    }
    return false;
}
