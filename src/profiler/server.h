// Profiling an RPC server. ggml may abort or hang meanwhile, so it wants a process of its own.
#pragma once

#include "ggml/rpc.h"
#include "model/model.h"
#include "profiler/format/profile.h"

// A server of which nothing is known but its HOST:PORT.
void tm_server_node(const char *endpoint, tm_node *node);

// Fills in such a node. The link to it, which belongs to another node, becomes its only one. Of the
// options, which have their defaults, the types, passes, budget and progress count. Progress is
// first reported when the server has answered. `model` may be NULL.
tunemul_status tm_probe_server(const tm_ggml_rpc *rpc, const tunemul_probe_options *options,
                               const tm_model *model, tm_node *node);
