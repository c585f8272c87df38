// Work as a graph of ggml's, with its operands laid out as llama.cpp has them.
#pragma once

#include "ggml/devices.h"
#include "profiler/engines/engine.h"

// Tensors in a device's memory, in which every graph finds its inputs and leaves its result.
typedef struct tm_ggml_operands {
    gg_tensor *x, *y, *mask, *routes;
    gg_context *context;
    gg_buffer *buffer;
    bool is_on_cpu, is_remote; // the device; the maker's caller sets them
} tm_ggml_operands;

// Room for this many tensors without their data, and a graph of them. NULL if memory ran out.
gg_context *tm_graph_context(const tm_ggml *ggml, int64_t tensors);

// Only the routes get values. They need freeing whatever the status.
tunemul_status tm_ggml_operands_make(const tm_ggml_devices *api, gg_device *device, int64_t x_bytes,
                                     int64_t y_bytes, tm_ggml_operands *operands);
void tm_ggml_operands_free(const tm_ggml *ggml, tm_ggml_operands *operands);

// A time counts only if the result was written. The check also waits for it.
void tm_mark_result(const tm_ggml_devices *api, const tm_ggml_operands *operands);
tunemul_status tm_check_result(const tm_ggml_devices *api, const tm_ggml_operands *operands);

// The tensors of weights that one repeat reads: 0, 1, or 2 for keys and values.
int tm_graph_weight_count(const tm_work *work);
int64_t tm_graph_weight_bytes(const tm_work *work); // of each

// The most tensors, besides those, that one repeat adds to a context.
enum { TM_GRAPH_TENSORS = 16 };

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
    gg_graph *graph;   // that they go into; NULL to ask only about that
} tm_graph_builder;

void tm_graph_add_repeat(tm_graph_builder *builder, const tm_work *work, gg_tensor *const *weights);

// The graph of one run, whose repeats go round the weights. It gives the builder a context, which
// needs freeing whatever the status.
tunemul_status tm_graph_build(tm_graph_builder *builder, const tm_work *work,
                              gg_tensor *const *weights, int64_t weight_count, gg_graph **graph);
