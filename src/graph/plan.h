// A graph's plan: our phases and the host's own nodes, as one shadow graph for the host to run.
#pragma once

#include "graph/builder.h"
#include "graph/tally.h"

typedef struct tm_graph_plan {
    tm_schedule *schedule;
    int64_t workspace_bytes;
    gg_graph *shadow; // NULL if all of the graph is left to the host
    tm_tally tally;   // of one run
    // The most threads that the host has run it on, which may be more than it was planned for.
    _Atomic int threads_seen;

    gg_context *context;
    tm_arena memory;
    int *questions;
    size_t question_length;
} tm_graph_plan;

// The plan starts as zeros, must not move, and is to be freed whether or not this fails.
tunemul_status tm_graph_plan_make(const tm_ggml_host *host, gg_graph *graph,
                                  const tm_graph_policy *policy, int workers, tm_graph_plan *plan);
// The same without the shadow graph, for a caller that runs the phases itself.
tunemul_status tm_graph_plan_phases(const tm_ggml_host *host, gg_graph *graph,
                                    const tm_graph_policy *policy, int workers,
                                    tm_graph_plan *plan);
void tm_graph_plan_free(const tm_ggml_host *host, tm_graph_plan *plan);

// A line for each phase, at the debug level.
void tm_graph_plan_log(const tm_graph_plan *plan, const tm_logger *logger);
