// A graph in ggml's form that is built without ggml, so that the tuner can time what the rules
// would plan for a host.
#pragma once

#include "graph/tensors.h"

enum { TM_MOST_SKETCHED = 96 };

// Start from zero, with the first two set. Results lie in that memory.
typedef struct tm_sketch {
    char *memory;
    int64_t bytes;
    bool is_full; // it has outgrown its memory or its tensors, and must not run

    gg_tensor tensors[TM_MOST_SKETCHED], *nodes[TM_MOST_SKETCHED];
    int tensor_count, node_count;
} tm_sketch;

typedef struct tm_extents {
    int64_t length, rows, matrices;
} tm_extents;

gg_tensor *tm_sketch_input(tm_sketch *sketch, tunemul_type type, tm_extents extents,
                           const void *data);

// A node with an F32 result. `op` is ggml's name for it, and the sources end with NULL.
gg_tensor *tm_sketch_node(tm_sketch *sketch, const char *op, tm_extents extents,
                          gg_tensor *const *sources);

// The first of a dense tensor's values, in another shape.
gg_tensor *tm_sketch_reshape(tm_sketch *sketch, gg_tensor *tensor, tm_extents extents);

// With its rows and matrices swapped.
gg_tensor *tm_sketch_permute(tm_sketch *sketch, gg_tensor *tensor);

// Answers for any sketch, which is passed to it as the graph.
extern const tm_ggml_host tm_sketch_host;
