#include "search/sketch.h"

static const char *const ops[] = {"NONE", "RESHAPE",    "PERMUTE", "ADD",    "RMS_NORM",
                                  "GLU",  "MUL_MAT_ID", "MUL_MAT", "CONCAT", "FLASH_ATTN_EXT"};

// Only its address is used, to mark the tensors that a graph allocator would have placed.
static char compute_buffer;

static gg_tensor *add_tensor(tm_sketch *sketch, tunemul_type type, tm_extents extents) {
    sketch->is_full |= sketch->tensor_count == TM_MOST_SKETCHED;
    gg_tensor *tensor = &sketch->tensors[sketch->is_full ? 0 : sketch->tensor_count++];
    const tm_type *known = tm_type_find(type);
    const size_t row = (size_t)tm_row_bytes(known, extents.length);
    const size_t matrix = row * (size_t)extents.rows;
    *tensor = (gg_tensor){
        .type = type,
        .extents = {extents.length, extents.rows, extents.matrices, 1},
        .strides = {(size_t)known->block_bytes, row, matrix, matrix * (size_t)extents.matrices}};
    return tensor;
}

gg_tensor *tm_sketch_input(tm_sketch *sketch, tunemul_type type, tm_extents extents,
                           const void *data) {
    gg_tensor *tensor = add_tensor(sketch, type, extents);
    tensor->data = (void *)data;
    return tensor;
}

static gg_tensor *add_node(tm_sketch *sketch, const char *op, tunemul_type type,
                           tm_extents extents) {
    gg_tensor *node = add_tensor(sketch, type, extents);
    for (int32_t i = 0; i < (int32_t)TM_COUNT(ops); i++)
        if (strcmp(ops[i], op) == 0) node->op = i;
    node->flags = GG_MUST_COMPUTE;
    if (!sketch->is_full) sketch->nodes[sketch->node_count++] = node;
    return node;
}

gg_tensor *tm_sketch_node(tm_sketch *sketch, const char *op, tm_extents extents,
                          gg_tensor *const *sources) {
    gg_tensor *node = add_node(sketch, op, TUNEMUL_F32, extents);
    for (int i = 0; sources[i]; i++) node->sources[i] = sources[i];
    const int64_t bytes = tm_round_up(gg_span(node), TM_CACHE_LINE);
    sketch->is_full |= bytes > sketch->bytes;
    if (sketch->is_full) return node;
    node->buffer = (gg_buffer *)&compute_buffer;
    node->data = sketch->memory;
    sketch->memory += bytes;
    sketch->bytes -= bytes;
    return node;
}

static gg_tensor *add_view(tm_sketch *sketch, const char *op, gg_tensor *tensor,
                           tm_extents extents) {
    gg_tensor *view = add_node(sketch, op, tensor->type, extents);
    view->sources[0] = tensor;
    view->view_of = tensor->view_of ? tensor->view_of : tensor;
    view->data = tensor->data;
    return view;
}

gg_tensor *tm_sketch_reshape(tm_sketch *sketch, gg_tensor *tensor, tm_extents extents) {
    return add_view(sketch, "RESHAPE", tensor, extents);
}

gg_tensor *tm_sketch_permute(tm_sketch *sketch, gg_tensor *tensor) {
    const int64_t *extents = tensor->extents;
    gg_tensor *view =
        add_view(sketch, "PERMUTE", tensor, (tm_extents){extents[0], extents[2], extents[1]});
    view->strides[1] = tensor->strides[2];
    view->strides[2] = tensor->strides[1];
    return view;
}

static const char *op_name(int op) { return ops[op]; }
static int graph_n_nodes(gg_graph *graph) { return ((tm_sketch *)graph)->node_count; }
static gg_tensor **graph_nodes(gg_graph *graph) { return ((tm_sketch *)graph)->nodes; }
static gg_buffer_type *buffer_type(gg_buffer *buffer) { return (gg_buffer_type *)buffer; }
static bool is_host_memory(gg_buffer_type *type) { return type != NULL; }
static int usage(gg_buffer *buffer) { return buffer ? GG_USAGE_COMPUTE : GG_USAGE_ANY; }

static const char *glu_name(int kind) {
    (void)kind;
    return "SWIGLU";
}

// A sketch is the whole program, so its nodes have no readers beyond it.
static bool has_no_other_readers(const gg_graph *graph, const int *nodes, int count,
                                 const int *node_ops, const int *outputs, int output_count) {
    (void)graph, (void)nodes, (void)count, (void)node_ops, (void)outputs, (void)output_count;
    return true;
}

const tm_ggml_host tm_sketch_host = {.build.version = TM_GGML_VERSION(1, 0, 0),
                                     .op_name = op_name,
                                     .glu_op_name = glu_name,
                                     .graph_n_nodes = graph_n_nodes,
                                     .graph_nodes = graph_nodes,
                                     .backend_buffer_get_type = buffer_type,
                                     .backend_buffer_get_usage = usage,
                                     .backend_buft_is_host = is_host_memory,
                                     .can_fuse_subgraph_ext = has_no_other_readers,
                                     .is_tested = true,
                                     .marks_nodes = true};
