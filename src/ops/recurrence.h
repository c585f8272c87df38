// Layers that keep a matrix of state for each head, and update it token by token: the gated delta
// net, and Mamba-2's scan.
#pragma once

#include "kernels/elementwise.h"
#include "runtime/worker.h"

// Floats that follow each other, for each head, token and sequence.
typedef struct tm_token_rows {
    const char *data;
    int64_t head, token, sequence;
} tm_token_rows;

typedef struct tm_recurrence {
    const tm_op_kernels *kernels;
    // The delta net takes `gates` for logarithms of its decay, and `rates` for beta. Mamba takes
    // softplus(rates) for its time step, and decays by the exponential of that times the gate.
    bool is_delta_net;
    int64_t heads, tokens, sequences;
    int64_t rows, length; // of one head's state; values and outputs have `rows`, keys `length`
    int64_t key_heads;    // the delta net repeats them in turn, and Mamba each for its neighbours
    bool has_gate_for_each_value;
    tm_token_rows queries, keys, values, gates, rates, outputs;
    // Sequence s starts from old state ids[s], or s without ids. A new state may lie over any old.
    const char *old_states;
    const int32_t *ids;
    char *new_states;
    int64_t old_stride, new_stride;

    // tm_recurrence_job sets these.
    int64_t task_rows;
    int workers;
} tm_recurrence;

static inline bool tm_recurrence_supported(int64_t rows, int64_t length) {
    return rows % TM_STATE_ROWS == 0 && length % TM_STATE_STEP == 0;
}

// All but the accesses, which the caller knows. The job points to the recurrence.
tm_job tm_recurrence_job(tm_recurrence *recurrence, int workers);

float tm_softplus(float x);
