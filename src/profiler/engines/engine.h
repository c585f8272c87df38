// The one interface to whatever runs a profile's cases.
#pragma once

#include "profiler/cases.h"

typedef struct tm_probe_engine {
    // Makes a job, which needs releasing whatever the status, and which `work` must outlast. It may
    // lower the repeats.
    tunemul_status (*prepare)(struct tm_probe_engine *engine, tm_work *work, void **job);
    // `seconds` is the work's alone. The call may take longer.
    tunemul_status (*run)(void *job, double *seconds);
    void (*release)(void *job);
    void (*close)(struct tm_probe_engine *engine);
    bool compiles;        // so a job's first run says nothing of its speed
    int64_t spare_bytes;  // for its jobs' own copies of weights
    double shortest_turn; // in seconds, if it needs longer than usual to time a run well
} tm_probe_engine;

// How many copies of its weights a job may keep, up to one for each repeat and to `most_bytes`.
// Their bytes are taken from the engine's, and the job gives them back.
tunemul_status tm_claim_copies(tm_probe_engine *engine, const tm_work *work, int64_t most_bytes,
                               int64_t *copies, int64_t *claimed_bytes);

// Enough for a GPU, whose repeats go round its copies, to find none of them in its cache.
int64_t tm_gpu_rotation_bytes(const tm_work *work);
