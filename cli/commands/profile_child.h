// Measuring an RPC server from a child process, since ggml aborts or hangs when a server does.
#pragma once

#include "profiler/server.h"

// As tm_probe_server, into a profile of that one node. TUNEMUL_IO is the server's fault.
tunemul_status cli_probe_in_child(const tm_ggml_rpc *rpc, const tunemul_probe_options *options,
                                  const tm_model *model, const char *endpoint,
                                  tunemul_profile **profile);
