// A layer's operations, in the order in which llama.cpp allocates and runs them. They follow from
// the layer's tensors. Its time, its compute buffer and the plug-in's phases are read from them.
#pragma once

#include "model/layers.h"
#include "predict/settings.h"

typedef enum tm_op_kind {
    TM_OP_INPUT,
    TM_OP_MATMUL,
    TM_OP_ATTENTION,
    TM_OP_RECURRENCE,
    TM_OP_ROWS,    // a norm, a sum, an activation or a copy
    TM_OP_SCALING, // of each row by one value, which ggml's CPU does without vectors
    TM_OP_PART     // of an attention or a recurrence, whose rate includes it
} tm_op_kind;

enum { TM_OP_SOURCES = 4 };

// Sources count from 1, so that 0 is none. A negative one is read through a view, and so is never
// overwritten by the result.
typedef struct tm_op {
    tm_op_kind kind;
    const tm_weight *weight; // of a matmul
    int32_t sources[TM_OP_SOURCES];
    // Its result's floats: for each token, for each sequence, and for each token and key.
    int64_t values, state_values;
    double key_values;
    bool may_overwrite; // a source of its own size, if nothing later reads that
    bool is_stored;     // in a cache, and not in the compute buffer
    bool is_fused;      // the plug-in does it as part of another, and never writes its result
    bool is_late;       // only the tokens whose logits are wanted reach it
} tm_op;

// The first operation is the layer's input, and the last its result.
typedef struct tm_outline {
    tm_op *ops;
    int32_t count;
    const tm_weight *unplaced; // a matrix whose place among the operations is a guess, or NULL
} tm_outline;

static inline int32_t tm_op_source(const tm_op *op, int index) {
    return (op->sources[index] < 0 ? -op->sources[index] : op->sources[index]) - 1;
}

// `ops` is released with free(), whatever the status.
tunemul_status tm_outline_layer(const tm_parts *parts, int64_t index, const tm_layer *layer,
                                const tm_settings *settings, bool is_last, tm_outline *outline);
tunemul_status tm_outline_output(const tm_parts *parts, tm_outline *outline);
