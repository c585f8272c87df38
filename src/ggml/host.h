// The ggml of a program that tunemul runs in, as far as reading its graphs needs.
#pragma once

#include "ggml/build.h"

typedef void gg_custom_function(gg_tensor *result, int thread, int threads, void *user);
typedef void gg_from_float(const float *values, void *row, int64_t count);

enum { GG_TYPE_I64 = 27 };
enum { GG_IS_OUTPUT = 2, GG_IS_TRAINED = 4, GG_MUST_COMPUTE = 16 };
enum { GG_USAGE_ANY = 0, GG_USAGE_WEIGHTS = 1, GG_USAGE_COMPUTE = 2 };

#define GG_GRAPH_FUNCTIONS(ROW)                                                                    \
    ROW(const char *, op_name, (int))                                                              \
    ROW(const char *, unary_op_name, (int))                                                        \
    ROW(const char *, glu_op_name, (int))                                                          \
    ROW(int, graph_n_nodes, (gg_graph *))                                                          \
    ROW(gg_tensor **, graph_nodes, (gg_graph *))                                                   \
    ROW(void, graph_add_node, (gg_graph *, gg_tensor *))                                           \
    ROW(gg_tensor *, custom_4d,                                                                    \
        (gg_context *, int, int64_t, int64_t, int64_t, int64_t, gg_tensor **, int,                 \
         gg_custom_function *, int, void *))                                                       \
    ROW(gg_buffer_type *, backend_buffer_get_type, (gg_buffer *))                                  \
    ROW(int, backend_buffer_get_usage, (gg_buffer *))                                              \
    ROW(bool, backend_buft_is_host, (gg_buffer_type *))

typedef struct tm_ggml_host {
    tm_ggml ggml;
    tm_ggml_build build;
    GG_GRAPH_FUNCTIONS(TM_GGML_FIELD)
    // Whether only the listed nodes read those of them that are not outputs. NULL in ggml 0.9.4.
    bool (*can_fuse_subgraph_ext)(const gg_graph *, const int *nodes, int count, const int *ops,
                                  const int *outputs, int output_count);
    // The CPU backend's own quantizers, so that a cache gets the bits that it would have. The
    // function is the first member of what this returns, and may be NULL. So may this.
    gg_from_float *const *(*get_type_traits_cpu)(int type);
    bool is_tested;   // its version is one that the rules were checked against
    bool marks_nodes; // a node without GG_MUST_COMPUTE is then skipped
} tm_ggml_host;

static inline gg_buffer *gg_buffer_of(const gg_tensor *tensor) {
    return tensor->view_of ? tensor->view_of->buffer : tensor->buffer;
}
