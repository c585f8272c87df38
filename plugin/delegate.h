// Runs what we do not compute ourselves on an instance of the host's CPU backend.
#pragma once

#include "host.h"

// Starts as zeros.
typedef struct delegate {
    gg_backend *backend;
    gg_context *context;
    gg_graph *waiting;
    int waiting_count;
    host_settings settings; // the backend's
} delegate;

// Neighbours wait to run together, which starts the threads once. These return ggml's status.
int delegate_add(delegate *delegate, gg_tensor *node, const host_settings *settings);
int delegate_finish(delegate *delegate);

void delegate_close(delegate *delegate);
