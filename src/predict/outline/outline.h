// The operations that llama.cpp runs for a model, as they follow from its tensors and keys. A
// header is all that predict has, so it cannot ask llama.cpp for the graph. A model's time, its
// compute buffer and the plug-in's phases are read from this outline.
#pragma once

#include "model/layers.h"
#include "predict/settings.h"

typedef enum tm_op_kind {
    TM_OP_INPUT, // is allocated before any other, and takes no time
    TM_OP_MATMUL,
    TM_OP_ATTENTION,
    TM_OP_INDEXER, // scores every key, for sparse attention
    TM_OP_RECURRENCE,
    TM_OP_ROWS,    // a norm, a sum, an activation or a copy
    TM_OP_SCALING, // of each row by one value, which ggml's CPU does without vectors
    TM_OP_PART     // of an attention or a recurrence, whose rate includes it
} tm_op_kind;

enum { TM_OP_SOURCES = 7 };
enum { TM_CONTEXT, TM_WINDOW }; // the two kinds of KV cache

// Sources count from 1, so that 0 is none. A negative one is read through a view, and so is never
// overwritten by the result.
typedef struct tm_op {
    tm_op_kind kind;
    const tm_weight *weight; // of a matmul
    int32_t sources[TM_OP_SOURCES];
    // Its result's floats: for each token, and for each sequence.
    int64_t values, state_values;
    // And by the kind of cache: for each token and key, and for each key.
    double score_values[2], key_values[2];
    int64_t compression; // unless 0, so many tokens of the context make one key
    int64_t most_keys;   // unless 0
    bool may_overwrite;  // a source of its own size, if nothing later reads that
    bool is_stored;      // in a cache, and not in the compute buffer
    bool is_on_host;     // even if a GPU or a server has every layer
    bool is_fused;       // the plug-in does it as part of another, and never writes its result
    bool is_late;        // only the tokens whose logits are wanted reach it
    bool is_reached;     // the model's result depends on it
    int32_t last_reader; // 0 if there is none
} tm_op;

typedef struct tm_outline {
    tm_op *ops; // layer by layer
    int32_t count;
    int32_t *firsts; // of each layer and of the output, and then the count
    int32_t *order;  // the indices of those that are reached, as ggml runs them
    int32_t reached;
    const tm_weight *unplaced; // a matrix whose place among the operations is a guess, or NULL
} tm_outline;

// Negative for none.
static inline int32_t tm_op_source(const tm_op *op, int index) {
    return (op->sources[index] < 0 ? -op->sources[index] : op->sources[index]) - 1;
}

// Of a layer, or of the output.
static inline int32_t tm_op_count(const tm_outline *outline, int64_t index) {
    int32_t count = 0;
    for (int32_t i = outline->firsts[index]; i < outline->firsts[index + 1]; i++)
        count += outline->ops[i].is_reached && outline->ops[i].kind != TM_OP_INPUT;
    return count;
}

// The outline needs freeing whatever the status.
tunemul_status tm_outline_model(const tm_model *model, const tm_parts *parts,
                                const tm_layer *layers, const tm_settings *settings,
                                tm_outline *outline);
void tm_outline_free(tm_outline *outline);
