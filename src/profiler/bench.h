// Timing a strategy beside a peer and the machine's ceilings, on weights that are not in the cache.
#pragma once

#include "ggml/peer.h"
#include "profiler/engines/ggml_threads.h"
#include "tune/workload.h"

// Start from zero, with the first five fields set.
typedef struct tm_bench {
    const tm_machine *machine;
    const tm_threads *threads;
    const tm_peer *peer; // may be NULL
    int64_t rounds;
    bool only_times; // measures no errors or ceilings
    tm_workload workload;
    tm_ggml_threads peer_threads;
    tunemul_shape peer_shape; // of the weights below, which serve every batch
    tm_peer_weights peer_weights[TM_MOST_LAYOUTS];
    size_t layout_count;
} tm_bench;

typedef struct tm_bench_side {
    double seconds;              // for one weight matrix
    double error, outlier_error; // relative, on Gaussian activations without and with outliers
} tm_bench_side;

typedef struct tm_bench_result {
    tm_bench_side own, peer;
    const char *peer_layout;                  // its fastest for this case; NULL without a peer
    double speedup, plain_speedup;            // over that layout, and over the file's own
    double bandwidth_share, arithmetic_share; // of the ceilings; the second may be NaN
} tm_bench_result;

tunemul_status tm_bench_case(tm_bench *bench, tunemul_shape shape, int64_t batch,
                             const tm_strategy *strategy, tm_bench_result *result);
void tm_bench_free(tm_bench *bench);
