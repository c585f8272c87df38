// Work on a device of an RPC server. Its times are the device's own, without the link's.
#pragma once

#include "ggml/rpc.h"
#include "profiler/engines/engine.h"
#include "profiler/watch.h"

typedef struct tm_remote_device {
    const tm_ggml_rpc *rpc; // these two must outlast the engine
    const tm_watch *watch;  // it hears of each answer, so that its silence is the server's
    gg_device *handle;
    bool is_cpu;
    int64_t free_bytes;
    double latency_seconds;
} tm_remote_device;

// `longest_side` is of any rows of X or Y.
tunemul_status tm_rpc_engine_open(const tm_remote_device *device, int64_t longest_side,
                                  tm_probe_engine **engine);
