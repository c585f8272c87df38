// What a profile times: the types, shapes and layers that are wanted, and each device's cases.
#pragma once

#include "machine/machine.h"
#include "model/layers.h"
#include "profiler/format/profile.h"
#include "types/type.h"

enum { TM_PROMPT_BATCH = 512, TM_USUAL_SIDE = 4096, TM_MOST_WORK_BYTES = 64 << 20 };
enum { TM_EXPERTS = 8, TM_EXPERT_BATCH = 32, TM_MOST_REPEATS = 512, TM_CONVOLVED_TOKENS = 4 };

typedef enum tm_work_kind {
    TM_WORK_MATMUL,
    TM_WORK_EXPERTS,     // TM_EXPERTS matmuls, which get `batch` rows each on average
    TM_WORK_ATTENTION,   // `batch` queries for each head, on `n` keys of length `k`
    TM_WORK_NODE,        // a tiny operation that waits for the one before
    TM_WORK_GRAPH,       // the same, as a graph of its own
    TM_WORK_ELEMENTWISE, // a norm, a scaling, a sum and a SwiGLU of `batch` rows of `k`
    // These have `n` rows of `k` weights.
    TM_WORK_UPLOAD,
    TM_WORK_READ,
    TM_WORK_LOOKUP, // of one of them
    // A convolution, and then `batch` updates of each head's state of `n` rows of `k`.
    TM_WORK_DELTA_NET,
    TM_WORK_SCAN
} tm_work_kind;

typedef struct tm_work {
    tm_work_kind kind;
    tunemul_type type;
    int64_t batch, n, k, heads, kv_heads;
    tunemul_shape whole; // of a matmul, which may be cut from it; it decides the strategy
    bool is_down;        // of experts: each of a token's has a row of its own to multiply
    int threads;
    int64_t repeats; // in one run, each on other weights
    // Set by the engine.
    char strategy[TM_NAME_BYTES];
    bool repacked;
    int64_t repacked_row_bytes;
} tm_work;

static inline bool tm_is_recurrence(const tm_work *work) { return work->kind >= TM_WORK_DELTA_NET; }

static inline int64_t tm_work_channels(const tm_work *work) {
    return work->heads * work->n + 2 * work->kv_heads * work->k;
}

// Of the weights, the keys and values, or the state of one repeat. The type must be known.
int64_t tm_work_bytes(const tm_work *work);

// In GFLOPS, GB/s or microseconds, as suits the kind, from the time of one run.
double tm_work_rate(const tm_work *work, double seconds);

// A token picks half of the experts or, for a batch of 1, all of them.
enum { TM_ROUTES = TM_PROMPT_BATCH };
static inline int64_t tm_work_slots(const tm_work *work) {
    return TM_EXPERTS / (work->batch > 1 ? 2 : 1);
}
void tm_fill_routes(int32_t routes[TM_ROUTES]);

// Which cases are given up last if time is short. Optional ones get what the others leave.
typedef enum tm_priority { TM_ESSENTIAL, TM_USEFUL, TM_OPTIONAL } tm_priority;

typedef struct tm_wanted_matrix {
    tunemul_shape shape;
    tm_priority priority;
    int64_t expert_rows; // that an expert gets of a prompt's batch; 0 for a dense matrix
    bool is_down, is_output;
    double token_bytes;
} tm_wanted_matrix;

enum { TM_MOST_MATRICES = 160, TM_MOST_HEAD_SHAPES = 3 };

typedef struct tm_wanted {
    const tm_machine *machine; // NULL for an RPC server
    tm_wanted_matrix matrices[TM_MOST_MATRICES];
    size_t matrix_count;
    tm_work heads[TM_MOST_HEAD_SHAPES], expanded_heads; // the model's; 0 heads for none
    tm_work recurrences[2];                             // likewise
    int64_t longest_side;                               // of any rows of X or Y
} tm_wanted;

// `types` is NULL for all. `model` and `parts` may be NULL.
void tm_find_wanted(const tm_machine *machine, const tunemul_type *types, size_t count,
                    const tm_model *model, const tm_parts *parts, tm_wanted *wanted);

typedef struct tm_case {
    struct tm_probe_engine *engine;
    tm_work work; // it is cut if a turn would take too long
    tm_priority priority;
    size_t device; // the caller's own
    tm_rate rate;  // the result; a case that starts as missing is left out
} tm_case;

// Start from zero. `items` is released with free().
typedef struct tm_cases {
    tm_case *items;
    size_t count;
    bool is_incomplete; // memory ran out
} tm_cases;

// These add cases that have no engine yet.
void tm_add_read_cases(tm_cases *cases, const tm_machine *machine);
void tm_add_lookup_case(tm_cases *cases, const tm_machine *machine, const tm_tensor *table);
void tm_add_device_cases(tm_cases *cases, const tm_wanted *wanted, const tm_node *node,
                         size_t device);

// Gives the cases from `first` on an engine. Where that is NULL, they are missing for this reason.
void tm_assign_engine(tm_cases *cases, size_t first, struct tm_probe_engine *engine,
                      const char *reason);
