// A profiled CPU or GPU as llama.cpp uses it: on how many threads, and whose kernels get an
// operation.
#pragma once

#include "predict/rates.h"
#include "predict/request.h"

typedef struct tm_engine {
    tm_rates host;   // ggml's kernels. On a CPU with the plug-in they may be unknown
    tm_rates plugin; // ours, which come first
    tm_rates blas;   // takes large batches before the host
    const char *isa; // of our kernels, as the profile has it
    const tm_compared_shape *compared; // the node's
    size_t compared_count;
    bool is_unmatched; // the host has instructions that ours lack
    bool leaves_dense; // and no comparison has given us any of its dense weights
    bool may_repack;   // not beside a GPU, whose memory for the host llama.cpp tries first
    bool is_remote;    // behind an RPC server, which is sent its weights and maps no file
    // These two are for a batch of 1, and for larger ones.
    int64_t threads[2]; // 0 on a GPU
    double gain[2];     // over the rates, from those threads
    double bandwidth;   // bytes a second, in generation; 0 if unknown
} tm_engine;

static inline bool tm_is_cpu(const tm_engine *engine) { return engine->threads[0] > 0; }

static inline tm_rates tm_main_rates(const tm_engine *engine) {
    return engine->plugin.device ? engine->plugin : engine->host;
}

// `threads` are as -t and -tb, and 0 for the best count. Fails if the node has no rates for such a
// CPU.
tunemul_status tm_cpu_engine(const tm_node *node, bool with_plugin, const int64_t threads[2],
                             tm_engine *engine);

// False if the device has no rates.
bool tm_gpu_engine(const tm_node *node, const tm_profile_device *device, tm_engine *engine);

// Those of the kernels that get the operation.
tm_rates tm_matmul_rates(const tm_engine *engine, const tm_weight *weight, int64_t tokens);
tm_rates tm_attention_rates(const tm_engine *engine, tunemul_type type);
tm_rates tm_recurrence_rates(const tm_engine *engine, const tm_recurrent *layer);

// Of the copy that the host makes of it, or 0 if it makes none.
int64_t tm_repacked_bytes(const tm_engine *engine, const tm_weight *weight);
