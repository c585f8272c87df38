// A profiled CPU or GPU as llama.cpp uses it: whose kernels get an operation, and how long it
// takes.
#pragma once

#include "planner/rates.h"
#include "planner/request.h"

// Seconds, by what they are spent on.
typedef struct tm_cost {
    double compute, memory, disk, link;
} tm_cost;

static inline double tm_cost_total(tm_cost cost) {
    return cost.compute + cost.memory + cost.disk + cost.link;
}

static inline void tm_cost_add(tm_cost *sum, tm_cost cost, double times) {
    sum->compute += times * cost.compute;
    sum->memory += times * cost.memory;
    sum->disk += times * cost.disk;
    sum->link += times * cost.link;
}

typedef struct tm_engine {
    tm_rates host;   // ggml's kernels. On a CPU with the plug-in they may be unknown
    tm_rates plugin; // ours, which come first
    tm_rates blas;   // takes large batches before the host
    const char *isa; // of our kernels, as the profile has it
    bool may_repack; // not beside a GPU, whose memory for the host llama.cpp tries first
    bool is_remote;  // behind an RPC server, which is sent its weights and maps no file
    // These two are for a batch of 1, and for larger ones.
    int64_t threads[2]; // 0 on a GPU
    double gain[2];     // over the rates, from those threads
    double bandwidth;   // bytes a second, in generation; 0 if unknown
} tm_engine;

static inline bool tm_is_cpu(const tm_engine *engine) { return engine->threads[0] > 0; }

static inline tm_rates tm_main_rates(const tm_engine *engine) {
    return engine->plugin.device ? engine->plugin : engine->host;
}

// `threads` is 0 for the best counts. Fails if the node has no rates for such a CPU.
tunemul_status tm_cpu_engine(const tm_node *node, bool with_plugin, int64_t threads,
                             tm_engine *engine);

// False if the device has no rates.
bool tm_gpu_engine(const tm_node *node, const tm_profile_device *device, tm_engine *engine);

// Whether these were measured. If not, the costs below are guesses from what was.
bool tm_engine_knows_weights(const tm_engine *engine, tunemul_type type);
bool tm_engine_knows_batch(const tm_engine *engine, tunemul_type type, bool batched);
bool tm_engine_knows_cache(const tm_engine *engine, tunemul_type type);

bool tm_engine_repacks(const tm_engine *engine, const tm_weight *weight);

// Each is for one batch of tokens.
tm_cost tm_product_cost(const tm_engine *engine, const tm_weight *weight, int64_t tokens);
tm_cost tm_attention_cost(const tm_engine *engine, const tm_request *request, const tm_layer *layer,
                          int64_t tokens, double keys);

// What a layer does between its products.
typedef struct tm_small_work {
    double nodes;
    double bytes;   // read and written for each token
    double weighed; // of its values, those that experts give: ggml's CPU scales them one by one
} tm_small_work;

tm_cost tm_small_cost(const tm_engine *engine, tm_small_work work, int64_t tokens);
