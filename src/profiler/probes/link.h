// The link to an RPC server, as ggml's transfers of tensors meet it.
#pragma once

#include "ggml/devices.h"
#include "profiler/format/profile.h"
#include "profiler/watch.h"

// Gives the latency and the bandwidth in about `seconds`, through a buffer on the server.
tunemul_status tm_probe_link(const tm_ggml_devices *api, gg_buffer_type *remote, double seconds,
                             const tm_watch *watch, tm_link *link);
