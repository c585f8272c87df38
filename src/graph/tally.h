// How much of a graph's work is ours, and what is left to the host.
#pragma once

#include "graph/index.h"

// In a tally's list, for matrices of a type that we do have kernels for.
#define TM_DENSE_WEIGHTS "dense weights"

typedef struct tm_share {
    int64_t ours, all;
} tm_share;

typedef struct tm_tally {
    int64_t nodes, host_nodes, phases;
    tm_share matmuls, attentions;
    double our_flops, all_flops; // of the matmuls
    // Of our matmuls.
    int64_t single_rows, of_experts, on_devices, largest_batch;
    char left[128]; // a list of the large things that are the host's, or ""
} tm_tally;

// Of a graph that has been planned.
tm_tally tm_tally_of(const tm_graph_index *index, tm_isa isa);

// All but the list.
void tm_tally_add(tm_tally *sum, const tm_tally *more);
