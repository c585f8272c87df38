// What a probe times, and the one interface to whatever runs it.
#pragma once

#include "types/type.h"

enum { TM_PROMPT_BATCH = 512, TM_USUAL_SIDE = 4096, TM_MOST_WORK_BYTES = 64 << 20 };
enum { TM_EXPERTS = 8, TM_EXPERTS_USED = 2, TM_EXPERT_BATCH = 32, TM_MOST_REPEATS = 512 };

typedef enum tm_work_kind {
    TM_WORK_PRODUCT,
    TM_WORK_EXPERTS,     // TM_EXPERTS products, each of which gets `batch` rows
    TM_WORK_ATTENTION,   // `batch` queries for each head, on `n` keys of length `k`
    TM_WORK_NODE,        // a tiny operation that waits for the one before
    TM_WORK_GRAPH,       // the same, as a graph of its own
    TM_WORK_ELEMENTWISE, // a norm, a scaling, a sum and a SwiGLU of `batch` rows of `k`
    // The rest have `n` rows of `k` weights.
    TM_WORK_UPLOAD,
    TM_WORK_READ,
    TM_WORK_LOOKUP // of one of them
} tm_work_kind;

typedef struct tm_work {
    tm_work_kind kind;
    tunemul_type type;
    int64_t batch, n, k, heads, kv_heads;
    tunemul_shape whole; // of a product, which may be cut from it; it decides the strategy
    int threads;
    int64_t repeats; // in one run, each on other weights
    // Set by the engine.
    char strategy[TM_NAME_BYTES];
    bool repacked;
} tm_work;

// Of the weights, or the keys and values, of one repeat. The type must be known.
int64_t tm_work_bytes(const tm_work *work);

// In GFLOPS, GB/s or microseconds, as suits the kind, from the time of one run.
double tm_work_rate(const tm_work *work, double seconds);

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
