// Plans are kept, since llama.cpp runs the same graph for token after token.
#pragma once

#include "graph/plan.h"

// Starts as zeros.
typedef struct tm_graph_plans {
    struct tm_kept_plan *latest; // then the others, by when they were last used
    int64_t made;
} tm_graph_plans;

// The plan lasts until the next call. `*is_new` says whether it was made by this one.
tunemul_status tm_graph_plans_find(tm_graph_plans *plans, const tm_ggml_host *host, gg_graph *graph,
                                   const tm_graph_policy *policy, int workers, tm_graph_plan **plan,
                                   bool *is_new);
void tm_graph_plans_clear(tm_graph_plans *plans, const tm_ggml_host *host);
