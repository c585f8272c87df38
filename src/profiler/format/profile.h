// A profile as C sees it. Members have the names of their JSON keys, which docs/reference.md
// describes. Kinds, operations and types are text, so that those of a later release can be held.
#pragma once

#include <jansson.h>

#include "base/text.h"

enum { TM_PROFILE_VERSION = 1, TM_TEXT_BYTES = 256 };

// For a count or a size.
enum { TM_UNKNOWN = -1 };

// All zero for one that does not apply.
typedef struct tm_rate {
    double median; // 0 if it is missing, which JSON has as null
    double spread; // half the distance between the quartiles, over the median; NaN for one run
    char missing[TM_TEXT_BYTES];
} tm_rate;

static inline bool tm_rate_is_known(const tm_rate *rate) { return rate->median > 0; }

// Where a struct's `missing` is not empty, its probe gave nothing, and that says why.

typedef struct tm_core_kind {
    char name[TM_NAME_BYTES];
    int64_t cores, hardware_threads, max_mhz;
} tm_core_kind;

typedef struct tm_cache {
    char name[TM_NAME_BYTES]; // "L1d", "L2"
    int64_t bytes, count;     // of each, and how many have that size
} tm_cache;

typedef struct tm_numa_node {
    int64_t index, hardware_threads, total_bytes;
} tm_numa_node;

typedef struct tm_profile_cpu {
    char missing[TM_TEXT_BYTES];
    char name[TM_TEXT_BYTES], description[TM_TEXT_BYTES], isa[TM_NAME_BYTES];
    int64_t cores, hardware_threads;
    tm_core_kind *core_kinds; // the fastest first
    tm_cache *caches;
    tm_numa_node *numa_nodes;
    size_t core_kind_count, cache_count, numa_node_count;
} tm_profile_cpu;

typedef struct tm_read {
    int64_t threads;
    tm_rate gbps;
} tm_read;

typedef struct tm_profile_memory {
    char missing[TM_TEXT_BYTES];
    int64_t total_bytes, available_bytes, swap_total_bytes, swap_available_bytes;
    tm_rate read_gbps; // on the node's `threads`
    tm_read *reads;    // by rising thread count
    size_t read_count;
} tm_profile_memory;

typedef struct tm_profile_disk {
    char missing[TM_TEXT_BYTES];
    char folder[TM_PATH_BYTES];
    bool read_only, memory_backed;
    int64_t threads, free_bytes, written_bytes;
    tm_rate sequential_read_gbps, sequential_write_gbps, random_read_gbps, random_write_gbps;
} tm_profile_disk;

enum { TM_MOST_PROFILE_ITEMS = 4096 }; // in one list

// The reason of a backend that may or may not be there.
#define TM_NOT_SOUGHT "it was not looked for, since other backends were chosen"

typedef struct tm_profile_backend {
    char name[TM_NAME_BYTES];
    bool available;
    char reason[TM_TEXT_BYTES];
} tm_profile_backend;

#define TM_OPERATION_MATMUL "product" // 2 * batch * n * k operations
#define TM_OPERATION_EXPERTS                                                                       \
    "experts" // that for each of `experts` matrices, with rows routed to them
// 4 * batch * heads * n * k, on each head's state of n rows; the time includes the convolution
#define TM_OPERATION_DELTA_NET "delta_net"
#define TM_OPERATION_SCAN "scan"
#define TM_OPERATION_ATTENTION "attention" // 4 * batch * heads * n * k: n keys, of length k

typedef struct tm_device_rate {
    char operation[TM_NAME_BYTES];
    char type[TM_NAME_BYTES]; // of the weights or the KV cache, as tm_type_label has it
    int64_t batch, n, k;
    int64_t experts, heads, kv_heads; // 0 in the other operations
    int64_t threads;                  // the node's, but for some matmuls that compare thread counts
    char strategy[TM_NAME_BYTES];     // ours, or ggml's buffer type
    bool repacked;                    // ggml keeps a copy of such weights beside the mapped file
    int64_t repacked_row_bytes;       // of a row in that copy; 0 if it is not known
    tm_rate gflops;
} tm_device_rate;

#define TM_SOURCE_OWN "tunemul"
#define TM_SOURCE_GGML "ggml" // so llama.cpp can use the device

#define TM_KIND_CPU "cpu"
#define TM_KIND_ACCELERATOR "accelerator" // works on the host's memory beside the CPU, as BLAS does
#define TM_KIND_GPU "gpu"
#define TM_KIND_INTEGRATED_GPU "integrated_gpu" // its memory is the host's

typedef struct tm_profile_device {
    char name[TM_NAME_BYTES], description[TM_TEXT_BYTES];
    char source[TM_NAME_BYTES], backend[TM_NAME_BYTES], kind[TM_NAME_BYTES];
    int64_t total_bytes, free_bytes;
    tm_rate read_gbps;        // of weights, in the matmul of batch 1 that reads them fastest
    tm_rate upload_gbps;      // GPUs only
    tm_rate node_us;          // for each tiny operation of a long graph; ours is a parallel-for
    tm_rate graph_us;         // for a graph of one such; ggml only
    tm_rate elementwise_gbps; // read and written; ggml only
    tm_device_rate *rates;
    size_t rate_count;
} tm_profile_device;

typedef struct tm_profile_share {
    char type[TM_NAME_BYTES];
    int64_t parameters, bytes, operations;
} tm_profile_share;

typedef struct tm_profile_part {
    tm_profile_share *types;
    size_t type_count;
} tm_profile_part;

typedef struct tm_profile_model {
    char missing[TM_TEXT_BYTES];
    char name[TM_PATH_BYTES], architecture[TM_NAME_BYTES];
    int64_t parameters, weight_bytes;
    tm_rate embedding_lookup_us; // for one token
    tm_profile_part input, output, *layers;
    size_t layer_count;
} tm_profile_model;

// From the node that holds it to another, as ggml's RPC meets it.
typedef struct tm_link {
    char to[TM_TEXT_BYTES]; // that node's name
    tm_rate latency_us;     // of one small request and its answer
    tm_rate gbps;           // bytes, as in every other rate
} tm_link;

// What the store's comparison with the node's ggml decided for a shape of weights.
typedef struct tm_compared_shape {
    char type[TM_NAME_BYTES];
    int64_t n, k;
    bool taken; // by the plug-in
} tm_compared_shape;

typedef struct tm_node {
    char name[TM_TEXT_BYTES];
    int64_t rank;
    char system[TM_TEXT_BYTES];
    char release[TM_NAME_BYTES]; // of tunemul
    char ggml[TM_TEXT_BYTES];    // the build that was measured, or empty
    // HOST:PORT, if it was measured as an RPC server. Its devices are then that server's, in order.
    char rpc[TM_TEXT_BYTES];
    char failure[TM_TEXT_BYTES]; // why such a server cannot be used; or empty
    int64_t threads;
    int64_t busy_percent; // of the time that other work took from the measuring; 0 for little
    tm_profile_cpu cpu;
    tm_profile_memory memory;
    tm_profile_disk disk;
    tm_profile_backend *backends;
    tm_profile_device *devices;
    tm_link *links;
    tm_compared_shape *compared;
    size_t backend_count, device_count, link_count, compared_count;
    tm_profile_model model;
} tm_node;

// Its lists grow through tm_grow. There is at least one node.
struct tunemul_profile {
    tm_node *nodes;
    size_t node_count;
};

// NULL, with the last error set, if memory ran out.
json_t *tm_profile_document(const tunemul_profile *profile);

// Adds a file's nodes to `*profile`, which starts as NULL and needs freeing whatever the status.
// "-" is standard input.
tunemul_status tm_profile_load(const char *path, tunemul_profile **profile);

static inline bool tm_node_knows_available(const tm_node *node) {
    return !node->memory.missing[0] && node->memory.available_bytes >= 0;
}

// NULL if the node has no such device.
const tm_profile_device *tm_node_device(const tm_node *node, const char *source, const char *kind);

// Cuts the text between characters if it is too long.
void tm_set_text(char *text, size_t size, const char *given);
#define TM_SET_TEXT(array, given) tm_set_text(array, sizeof(array), given)

// Sorts `values`, of which there is at least one.
void tm_rate_set(tm_rate *rate, double *values, size_t count);
void tm_rate_miss(tm_rate *rate, const char *reason);
