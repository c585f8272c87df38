// Runs a layer as the plug-in would, with any table of settings, on the library's own threads.
#pragma once

#include "search/layers.h"
#include "tune/tuner.h"

typedef struct tm_layer_runner {
    tm_tuner tuner; // the CPU's default strategies, and nothing that was measured for a shape
    tm_backend_state backend;
    tm_layer_inputs inputs;
    tm_sketch sketch;
    char *results, *workspace;
    int64_t result_bytes, workspace_bytes;
} tm_layer_runner;

// It must not move, and needs freeing whatever the status.
tunemul_status tm_layer_runner_open(const tm_tuner *tuner, tm_layer_runner *runner);
void tm_layer_runner_free(tm_layer_runner *runner);

tunemul_status tm_layer_runner_use(tm_layer_runner *runner, const tm_core *core);

// Planning is not timed. The result is dense, and lasts until the next run.
tunemul_status tm_run_layer(tm_layer_runner *runner, tm_layer layer, double *seconds,
                            const gg_tensor **result);
