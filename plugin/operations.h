// ggml's nodes in our terms.
#pragma once

#include "attention/attention.h"
#include "ggml/abi.h"

typedef enum operation_kind {
    OPERATION_OTHER,   // also one of the kinds below in a form that we do not compute
    OPERATION_NOTHING, // a view, a leaf or an empty result
    OPERATION_PRODUCT,
    OPERATION_EXPERTS,
    OPERATION_ATTENTION,
    OPERATION_SCALING // of each row by a factor of its own
} operation_kind;

typedef struct operation {
    operation_kind kind;
    const gg_tensor *node;
    // For experts: every matrix, with as many rows as each would get if they were shared evenly.
    tunemul_product product;
    tm_attention attention;
} operation;

void operation_read(const gg_tensor *node, operation *operation);

// Whether it multiplies by a matrix, in any form.
bool operation_is_product(const gg_tensor *node);

// In its result.
int64_t operation_values(const gg_tensor *node);

// Two for each multiply-add of such a node.
double operation_flops(const gg_tensor *node);

// What the store knows the operation by. Attention goes by its first product.
tunemul_shape operation_shape(const operation *operation);
int64_t operation_batch(const operation *operation);
