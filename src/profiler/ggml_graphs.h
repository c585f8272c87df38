// Work as a graph of ggml's, with its operands laid out as llama.cpp has them.
#pragma once

#include "ggml/devices.h"
#include "profiler/work.h"

// Tensors in a device's memory, in which every graph finds its inputs and leaves its result.
typedef struct tm_ggml_operands {
    gg_tensor *x, *y, *mask, *routes;
} tm_ggml_operands;

enum { TM_ROUTES = TM_EXPERTS * TM_EXPERT_BATCH };

// The tensors of weights that one repeat reads: 0, 1, or 2 for keys and values.
int tm_graph_weight_count(const tm_work *work);

// The most tensors, besides those, that one repeat adds to a context.
enum { TM_GRAPH_TENSORS = 6 };

// One of them, with no memory yet.
gg_tensor *tm_graph_weights(const tm_ggml_devices *api, gg_context *context, const tm_work *work);

typedef struct tm_graph_builder {
    const tm_ggml_devices *api;
    const tm_ggml_operands *operands;
    gg_context *context;
    gg_device *device;
    gg_tensor *last;   // the latest operation
    int64_t count;     // of the repeats so far
    bool is_supported; // start with true: the device takes every operation so far
} tm_graph_builder;

void tm_graph_add_repeat(tm_graph_builder *builder, const tm_work *work, gg_tensor *const *weights);
