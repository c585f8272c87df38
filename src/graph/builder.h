// What a rule plans with. A rule is given a node, in the graph's order. It either adds work to the
// schedule that gives the node's result and returns true, or adds nothing and returns false. It may
// mark later nodes as replaced, if its work does theirs too.
#pragma once

#include "graph/index.h"
#include "kernels/elementwise.h"
#include "machine/cores.h"
#include "tune/tuner.h"

// Set by the one worker that runs a device's matmuls.
typedef struct tm_device_health {
    bool has_fallen_back;  // on the CPU, where that worker is alone; later plans use no device
    tunemul_status status; // of a matmul that could not be computed at all
} tm_device_health;

// What only the plug-in knows.
typedef struct tm_graph_policy {
    const tm_tuner *tuner; // for the threads that will run the graph
    // Of a matmul that we have kernels for, whether they are to be preferred to the host's.
    bool (*prefers_ours)(const gg_tensor *node, const tunemul_product *product, bool of_experts);
    // The strategy of a device that holds these weights and wins with them, or NULL. It then points
    // the matmul at them.
    const tm_strategy *(*resident_strategy)(void *user, const gg_tensor *weights,
                                            tunemul_product *product, size_t *workspace_bytes);
    void *user;
    tm_device_health *devices;
    const bool *is_paging; // whether recent graphs have had to wait for a disk
} tm_graph_policy;

typedef struct tm_builder {
    tm_graph_index index;
    const tm_graph_policy *policy;
    const tm_op_kernels *kernels;
    const tm_core *core;
    tm_schedule *schedule;
    int64_t tokens; // the batch of the last matmul
    int64_t memo_count;
    bool is_out_of_memory;
} tm_builder;

typedef bool tm_rule(tm_builder *builder, tm_value *node);

static inline tm_value *tm_source(const tm_builder *builder, const tm_value *node, int source) {
    const gg_tensor *tensor = node->tensor->sources[source];
    return tensor ? tm_graph_value(&builder->index, tensor) : NULL;
}

// Whether every source is in plain memory, of a known type and not empty. A rule's own node is so.
bool tm_can_read_sources(const tm_builder *builder, const tm_value *node);

// Where our work finds a tensor: a private one is in a buffer of the schedule's. NULL has no bytes.
tm_span tm_span_of(tm_builder *builder, const gg_tensor *tensor);

// Its rows, broadcast along each axis on which it has only one.
tm_operand tm_rows_of(tm_builder *builder, const gg_tensor *tensor);

// A step over the rows of `shape`, which still needs its operands.
tm_step tm_step_over(const tm_builder *builder, const gg_tensor *shape, const char *name,
                     tm_row_function *function, const void *parameters, size_t parameter_bytes);

// Adds a step on the rows of the node, x and z, which may be NULL. If each value of the result
// comes from the same one of the others, a long row is shared among the workers.
typedef enum tm_reach { TM_BY_VALUE, TM_BY_ROW } tm_reach;
bool tm_add_row_step(tm_builder *builder, const tm_value *node, const char *name,
                     tm_row_function *function, tm_reach reach, float a, float b);
void tm_share_long_rows(tm_step *step, int64_t *length);

// Something that was worked out from a tensor, and holds until that is written again.
typedef struct tm_memo {
    struct tm_memo *next;
    int64_t number; // of its own, from 1
    tm_span span;   // has no bytes until the caller sets it
    void *kept;     // for the caller too
    size_t key_bytes;
    unsigned char key[];
} tm_memo;

// Views that list the same rows in the same order share their memos. `purpose` tells a tensor's
// memos apart, and must have no padding that is not zeroed. NULL if there is no memory.
tm_memo *tm_memo_of(tm_builder *builder, const gg_tensor *tensor, const void *purpose,
                    size_t purpose_bytes);
