// What the rules for matmuls share, and what the plug-in asks about one before it has a graph.
#pragma once

#include "graph/builder.h"
#include "ops/matmul.h"

// A MUL_MAT or MUL_MAT_ID node in a form that we compute.
typedef struct tm_matmul_node {
    const gg_tensor *node;
    bool of_experts;
    // For experts: every matrix, with as many rows as each would get if they were shared evenly.
    tunemul_product product;
    // NULL, or the RMS_NORM node of one row whose product with some factors is the matmul's X.
    const gg_tensor *norm;
} tm_matmul_node;

// False for any other node, and if `isa` has no kernels for its weights.
bool tm_read_matmul(const tm_ggml_host *host, const gg_tensor *node, tm_isa isa,
                    tm_matmul_node *matmul);

// The same, if the policy also prefers our kernels.
bool tm_takes_matmul(const tm_builder *builder, const tm_value *node, tm_matmul_node *matmul);

// The strategy of the device that is to compute it, or NULL for the CPU. It may point the matmul
// at weights that the device holds.
const tm_strategy *tm_device_strategy_for(const tm_builder *builder, tm_matmul_node *matmul,
                                          size_t *workspace_bytes);

// The tensors that go with a tm_gating. The biases may be NULL.
typedef struct tm_gate_tensors {
    tm_gating gating;
    const gg_tensor *w, *gate_bias, *bias, *result;
} tm_gate_tensors;

// `gate` may be NULL. False if the CPU has no strategy for it.
bool tm_add_cpu_matmul(tm_builder *builder, const tm_matmul_node *matmul,
                       const tm_gate_tensors *gate);

// NULL if the CPU backend is turned off.
const tm_blocking *tm_cpu_blocking_for(const tm_builder *builder, const tunemul_product *product);

// Quantizes rows of so many floats, which lie `stride` bytes apart, into a new buffer.
tm_span tm_add_quantizing(tm_builder *builder, const tm_format *format, tm_operand rows,
                          int64_t length, int64_t stride, const int64_t extents[TM_ROW_AXES]);

// A matmul of one matrix, whose activations have been quantized into the kernel's format.
void tm_add_quantized_matmul(tm_builder *builder, const tunemul_product *product,
                             const tm_blocking *blocking, tm_span y, tm_span w, tm_span x);

// The row function and constants of a GLU node. False if we have none.
bool tm_read_glu(const tm_builder *builder, const gg_tensor *node, tm_gating *gating);
