// tunemul: multiplies F32 activations by quantized weights, Y[M,N] = X[M,K] * W[N,K]^T, in the way
// that was measured to be fastest on this machine.
//
// Errors. No call aborts, exits or prints. A failing call returns a status, and
// tunemul_last_error() then names the cause.
//
// Threads. Contexts share only devices, whose matmuls take turns. On one context, any number of
// calls may run at once, except tunemul_tune, tunemul_probe, tunemul_register_strategy and
// tunemul_destroy: each of these must run alone. Calls that take no context may run at any time.
// A `progress` callback runs on the caller's thread, and `log` on any that is in a call, so perhaps
// on several at once. Neither may call the library with that context.
//
// Objects. A call that fails to make one sets its pointer to NULL, and those that free take NULL.
//
// Structs that start with `struct_size` may grow. Set that field to the struct's sizeof and zero
// the fields that you do not use. A program then works with any later library, and with an earlier
// one until it uses a field which that one lacks: TUNEMUL_UNSUPPORTED. Enums may gain values, so
// take an unknown status for a failure.
#ifndef TUNEMUL_H
#define TUNEMUL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define TUNEMUL_API __attribute__((visibility("default")))
#else
#define TUNEMUL_API
#endif

typedef enum tunemul_status {
    TUNEMUL_OK = 0,
    TUNEMUL_INVALID = 1,     // an argument breaks a rule stated here
    TUNEMUL_UNSUPPORTED = 2, // well formed, but this release cannot do it
    TUNEMUL_NO_MEMORY = 3,
    TUNEMUL_IO = 4,          // a file could not be read or written
    TUNEMUL_DAMAGED = 5,     // a file's contents are not what its format requires
    TUNEMUL_NEWER = 6,       // a later release wrote the file
    TUNEMUL_STALE = 7,       // measurements do not describe this machine or these strategies
    TUNEMUL_UNTUNED = 8,     // there is no measurement to answer from
    TUNEMUL_INTERRUPTED = 9, // the progress callback asked to stop
    TUNEMUL_FAILED = 10      // a strategy failed
} tunemul_status;

TUNEMUL_API const char *tunemul_version(void);

// The cause of this thread's latest failure. Valid until its next call into the library.
TUNEMUL_API const char *tunemul_last_error(void);

// ---- Types ----

// A weight encoding. The numbers are those of GGUF files, so a tensor's type id can be passed as
// is.
typedef int32_t tunemul_type;
enum {
    TUNEMUL_F32 = 0,
    TUNEMUL_F16 = 1,
    TUNEMUL_Q4_0 = 2,
    TUNEMUL_Q4_1 = 3,
    TUNEMUL_Q5_0 = 6,
    TUNEMUL_Q5_1 = 7,
    TUNEMUL_Q8_0 = 8,
    TUNEMUL_Q2_K = 10,
    TUNEMUL_Q3_K = 11,
    TUNEMUL_Q4_K = 12,
    TUNEMUL_Q5_K = 13,
    TUNEMUL_Q6_K = 14,
    TUNEMUL_IQ2_XXS = 16,
    TUNEMUL_IQ2_XS = 17,
    TUNEMUL_IQ3_XXS = 18,
    TUNEMUL_IQ1_S = 19,
    TUNEMUL_IQ4_NL = 20,
    TUNEMUL_IQ3_S = 21,
    TUNEMUL_IQ2_S = 22,
    TUNEMUL_IQ4_XS = 23,
    TUNEMUL_IQ1_M = 29,
    TUNEMUL_BF16 = 30,
    TUNEMUL_TQ1_0 = 34,
    TUNEMUL_TQ2_0 = 35,
    TUNEMUL_MXFP4 = 39,
    TUNEMUL_NVFP4 = 40,
    TUNEMUL_Q1_0 = 41,
    TUNEMUL_Q2_0 = 42,
    TUNEMUL_F8_E4M3 = 43,
    // The layouts of GGJT version 2, with F32 scales. ggml has reused their numbers, so they take
    // negative ones, which it never does.
    TUNEMUL_Q4_0_V2 = -2,
    TUNEMUL_Q4_1_V2 = -3,
    TUNEMUL_Q8_0_V2 = -8
};

// NULL for an unknown number.
TUNEMUL_API const char *tunemul_type_name(tunemul_type type);

// Weights come in blocks, and K must be a multiple of a block's values. 0 for an unknown number.
TUNEMUL_API int64_t tunemul_block_values(tunemul_type type);
TUNEMUL_API int64_t tunemul_block_bytes(tunemul_type type);

// Decodes `count` consecutive weights, a whole number of blocks.
TUNEMUL_API tunemul_status tunemul_decode(tunemul_type type, const void *weights, int64_t count,
                                          float *values);

// ---- Contexts ----

typedef struct tunemul_context tunemul_context;

typedef void (*tunemul_task)(void *argument, int worker, int workers);

// Must call task(argument, i, workers) once for each i below `workers`, and return when all have
// returned. Tasks never wait for each other, so any order and any number of threads will do.
typedef void (*tunemul_parallel_for)(void *user, int workers, tunemul_task task, void *argument);

typedef enum tunemul_log_level {
    TUNEMUL_LOG_WARNING = 1,
    TUNEMUL_LOG_INFO = 2,
    TUNEMUL_LOG_DEBUG = 3
} tunemul_log_level;

typedef void (*tunemul_log)(void *user, tunemul_log_level level, const char *message);

typedef struct tunemul_options {
    size_t struct_size;
    int64_t threads;      // the most to use, up to 1024; 0 for what the machine allows
    const char *store;    // NULL for $TUNEMUL_STORE, else the user's cache; "" for no file
    const char *backends; // such as "cpu,blas"; NULL for $TUNEMUL_BACKENDS, else all
    const char *isa;      // a ceiling, such as "avx2"; NULL for $TUNEMUL_ISA, else none
    tunemul_parallel_for parallel_for; // NULL for OpenMP
    tunemul_log log;                   // gets warnings, and more if $TUNEMUL_LOG is info or debug
    void *user;                        // passed to both callbacks
} tunemul_options;

// `options` may be NULL. A store that is missing or cannot be used only means default choices.
TUNEMUL_API tunemul_status tunemul_create(const tunemul_options *options,
                                          tunemul_context **context);
TUNEMUL_API void tunemul_destroy(tunemul_context *context);

// ---- Multiplying ----

// Distances in bytes. They may be zero or negative, so long as no two elements of Y coincide.
typedef struct tunemul_strides {
    int64_t element; // to the next value of a row; for quantized weights, to the next block
    int64_t row;
    int64_t batch[2];
} tunemul_strides;

typedef struct tunemul_packed tunemul_packed;

// X and Y hold batches[0] x batches[1] matrices. W holds w_batches[0] x w_batches[1], each count a
// divisor of the other: along a dimension, matrix i uses weights i / (batches / w_batches).
// W needs no alignment; X and Y need a float's. Y must not overlap X or W.
typedef struct tunemul_product {
    size_t struct_size;
    tunemul_type type;
    int64_t m, n, k;
    const void *w;
    const float *x;
    float *y;
    tunemul_strides w_strides, x_strides, y_strides;
    int64_t batches[2];
    int64_t w_batches[2];
    const tunemul_packed *packed; // if set, used in place of `w` and `w_strides`
} tunemul_product;

// One matmul of matrices whose rows follow each other without gaps.
static inline tunemul_product tunemul_dense_product(tunemul_type type, int64_t m, int64_t n,
                                                    int64_t k, const void *w, const float *x,
                                                    float *y) {
    // Unsigned, so that absurd sizes wrap here and are refused by the call that gets them.
    const int64_t values = tunemul_block_values(type), bytes = tunemul_block_bytes(type);
    const int64_t w_row = values > 0 ? (int64_t)((uint64_t)(k / values) * (uint64_t)bytes) : 0;
    const int64_t x_row = (int64_t)((uint64_t)k * 4), y_row = (int64_t)((uint64_t)n * 4);
    // clang-format off
    const tunemul_product product = {
        sizeof(tunemul_product), type, m, n, k, w, x, y,
        {bytes, w_row, {0, 0}}, {4, x_row, {0, 0}}, {4, y_row, {0, 0}}, {1, 1}, {1, 1}, NULL};
    // clang-format on
    return product;
}

// Says whether the matmul is supported and, if `workspace_bytes` is not NULL, how much workspace
// it needs until the context is next tuned. Reads none of `w`, `x` and `y`, which may be NULL.
TUNEMUL_API tunemul_status tunemul_query(const tunemul_context *context,
                                         const tunemul_product *product, size_t *workspace_bytes);

// `workspace` needs no alignment. If it is NULL the context lends its own, and allocates only when
// a call needs more than earlier ones did.
TUNEMUL_API tunemul_status tunemul_multiply(tunemul_context *context,
                                            const tunemul_product *product, void *workspace,
                                            size_t workspace_bytes);

// Copies the matmul's weights into the layout that suits its M. The copy serves any M and any
// strides of X and Y, on this context only, and `w` may then be freed. If a device is the fastest
// at that M, or OpenCL is the context's only backend, the weights are also kept in its memory, room
// permitting, until they are freed.
TUNEMUL_API tunemul_status tunemul_pack(const tunemul_context *context,
                                        const tunemul_product *product, tunemul_packed **packed);
TUNEMUL_API void tunemul_packed_free(tunemul_packed *packed);

// The numbers are CBLAS's.
typedef enum tunemul_order { TUNEMUL_ROW_MAJOR = 101, TUNEMUL_COL_MAJOR = 102 } tunemul_order;
typedef enum tunemul_transpose { TUNEMUL_NO_TRANS = 111, TUNEMUL_TRANS = 112 } tunemul_transpose;

// C = alpha * op(A) * op(B) + beta * C, as cblas_sgemm, with B in any type. Leading dimensions
// count values. B's blocks run along its contiguous side, which like `ldb` must be whole blocks.
// That side being K (row-major and transposed, or column-major and not) is the fast case.
TUNEMUL_API tunemul_status tunemul_gemm(tunemul_context *context, tunemul_order order,
                                        tunemul_transpose transpose_a,
                                        tunemul_transpose transpose_b, int64_t m, int64_t n,
                                        int64_t k, float alpha, const float *a, int64_t lda,
                                        tunemul_type b_type, const void *b, int64_t ldb, float beta,
                                        float *c, int64_t ldc);

// ---- Strategies of your own ----

typedef enum tunemul_stage {
    TUNEMUL_PREPARE = 0,
    TUNEMUL_COMPUTE = 1,
    TUNEMUL_FINISH = 2
} tunemul_stage;
enum { TUNEMUL_STAGES = 3 };

typedef enum tunemul_mode {
    TUNEMUL_ABSENT = 0,
    TUNEMUL_SERIAL = 1,
    TUNEMUL_PARALLEL = 2
} tunemul_mode;

typedef enum tunemul_idle { TUNEMUL_SPIN = 0, TUNEMUL_SLEEP = 1 } tunemul_idle;

// The store records these, and discards times that were measured under another declaration.
typedef struct tunemul_stage_info {
    const char *backend; // any name; ignored for an absent stage
    tunemul_mode mode;
    tunemul_idle idle;     // what threads without work do meanwhile: a description, not a request
    bool independent_of_n; // its time does not grow with N, as when it only reads X
} tunemul_stage_info;

// One call of a strategy.
typedef struct tunemul_run tunemul_run;

typedef struct tunemul_strategy {
    size_t struct_size;
    const char *name; // unique, of letters, digits and "_-./"; change it when the code's speed does
    int64_t threads;  // workers of its parallel stages; 0 for the context's count
    tunemul_stage_info stages[TUNEMUL_STAGES];
    // Both callbacks get valid matmuls that are neither empty nor packed, and may be called from
    // several threads at once. `accepts` must not read the matrices. A matmul that it declines
    // runs on the default strategy.
    bool (*accepts)(void *user, const tunemul_product *product, int workers,
                    size_t *workspace_bytes);
    // Does its work through tunemul_run_stage. `workspace` is aligned to 64 bytes.
    tunemul_status (*run)(void *user, const tunemul_product *product, int workers, void *workspace,
                          tunemul_run *run);
    void *user;
} tunemul_strategy;

// Copies the description and its strings. The strategy is chosen where tuning shows that it wins.
TUNEMUL_API tunemul_status tunemul_register_strategy(tunemul_context *context,
                                                     const tunemul_strategy *strategy);

// Runs and times a task as the stage was declared: on every worker, or once. A stage may be run
// repeatedly. Running an absent stage fails the matmul.
TUNEMUL_API void tunemul_run_stage(tunemul_run *run, tunemul_stage stage, tunemul_task task,
                                   void *argument);

// ---- Tuning ----

// An `n` or `k` of 0 stands for a side that grows, as in attention, and matches any length.
typedef struct tunemul_shape {
    tunemul_type type;
    int64_t n, k;
} tunemul_shape;

typedef enum tunemul_effort {
    TUNEMUL_QUICK = -1,
    TUNEMUL_NORMAL = 0,
    TUNEMUL_EXHAUSTIVE = 1
} tunemul_effort;

typedef struct tunemul_tune_options {
    size_t struct_size;
    tunemul_effort effort;
    bool force;            // measure again what the store already holds
    int64_t max_batch;     // up to 16384; 0 for 512
    int64_t passes;        // timed runs of each close candidate, up to 1000; 0 for the effort's
    double budget_seconds; // stop after this long, successfully; 0 for no limit
    const char *backends;  // measure only these beside the default; NULL for all but a CPU's OpenCL
    // Called often, with the index of the shape at hand. Return false to stop.
    bool (*progress)(void *user, size_t shape, int64_t batch, double fraction_done);
    void *user;
} tunemul_tune_options;

// Measures what the store lacks and saves it, also when interrupted. `options` may be NULL. A
// damaged or newer store fails the call and is left as it is.
TUNEMUL_API tunemul_status tunemul_tune(tunemul_context *context, const tunemul_shape *shapes,
                                        size_t count, const tunemul_tune_options *options);

// The name of the strategy that a dense matmul of this shape gets, tuned or not. It lives as long
// as the context. NULL if the shape is not supported.
TUNEMUL_API const char *tunemul_select(const tunemul_context *context, tunemul_shape shape,
                                       int64_t batch);

// Microseconds for each stage of `strategy`, or of the selected one if that is NULL: linear between
// the two nearest measured batches, or beyond the two at that end, and never below zero. A side
// given as 0 is taken to be 1024 long.
TUNEMUL_API tunemul_status tunemul_estimate(const tunemul_context *context, tunemul_shape shape,
                                            int64_t batch, const char *strategy,
                                            double stage_us[TUNEMUL_STAGES]);

// Checks a store file (the context's own if `path` is NULL) against this context, and calls
// `mismatch`, if not NULL, for each difference that keeps measurements from being used. Returns
// TUNEMUL_STALE if there was any. Other machines' entries count only when this one has none.
TUNEMUL_API tunemul_status tunemul_validate_store(const tunemul_context *context, const char *path,
                                                  void (*mismatch)(void *user, const char *message),
                                                  void *user);

// ---- Profiles ----

// What one or more machines can do. docs/reference.md describes each probe, and the JSON that holds
// its results.
typedef struct tunemul_profile tunemul_profile;

enum {
    TUNEMUL_PROBE_CPU = 1,
    TUNEMUL_PROBE_MEMORY = 2,
    TUNEMUL_PROBE_DISK = 4,
    TUNEMUL_PROBE_DEVICES = 8,
    TUNEMUL_PROBE_MODEL = 16
};

typedef struct tunemul_probe_options {
    size_t struct_size;
    int64_t probes;       // a sum of TUNEMUL_PROBE_ values; 0 for all
    const char *name;     // the machine's; NULL for its host name
    int64_t rank;         // its place among several machines
    const char *model;    // a local file or a preset, or NULL
    const char *folder;   // on the disk to measure; NULL for the model's, else the current one
    int64_t disk_threads; // up to 1024; 0 for the context's count
    const char *ggml;     // a folder of ggml's libraries, which stay loaded for good; or NULL
    const char *backends; // measure only these, ours or ggml's; NULL for all but a CPU's OpenCL
    const tunemul_type *types; // measure only these and the model's; NULL for all
    size_t type_count;
    int64_t passes;        // the most runs of each case, up to 1000; 0 for 11
    double budget_seconds; // 0 for 20
    // Called often. Return false to stop, with no profile.
    bool (*progress)(void *user, double fraction_done);
    void *user;
} tunemul_probe_options;

// Runs one probe or several, which then take turns. One that fails is recorded as missing, with the
// reason, and does not fail the call. `options` may be NULL.
TUNEMUL_API tunemul_status tunemul_probe(tunemul_context *context,
                                         const tunemul_probe_options *options,
                                         tunemul_profile **profile);

// The JSON ends with a zero byte, and is released with free().
TUNEMUL_API tunemul_status tunemul_profile_serialize(const tunemul_profile *profile, char **json);
TUNEMUL_API tunemul_status tunemul_profile_parse(const char *json, size_t bytes,
                                                 tunemul_profile **profile);
TUNEMUL_API void tunemul_profile_free(tunemul_profile *profile);

// ---- Predictions ----

enum { TUNEMUL_LAYERS_THAT_FIT = -1 };

// How llama.cpp is run. As in llama-bench, the prompt and the generation each start at `depth`.
typedef struct tunemul_predict_options {
    size_t struct_size;
    int64_t prompt, generated;         // tokens; if both are 0, 512 and 128
    int64_t depth;                     // the tokens already in the context
    int64_t context;                   // 0 for just enough
    const char *key_type, *value_type; // the cache's, such as "q8_0"; NULL for f16
    int64_t threads;                   // 0 for the best counts
    int64_t gpu_layers;                // as -ngl, so 0 for none; or TUNEMUL_LAYERS_THAT_FIT
    int64_t cpu_expert_layers;         // as --n-cpu-moe
    bool without_plugin;               // needs a profile that was made with a ggml
    void (*warning)(void *user, const char *message);
    void *user;
    // NULL, or words of a llama-server command that end with NULL, such as {"-np", "2", NULL}. They
    // take the place of the fields above. "--server" alone stands for its defaults.
    const char *const *flags;
} tunemul_predict_options;

typedef enum tunemul_bound {
    TUNEMUL_BOUND_COMPUTE = 0,
    TUNEMUL_BOUND_MEMORY = 1,
    TUNEMUL_BOUND_DISK = 2
} tunemul_bound;

typedef struct tunemul_prediction {
    size_t struct_size;
    double prompt_tps, generation_tps; // 0 for no tokens, or where a warning says why not
    tunemul_bound prompt_bound, generation_bound;
    int64_t memory_bytes, gpu_memory_bytes;
    int64_t cache_bytes; // the KV cache's part of those two
    int64_t context, gpu_layers;
    int64_t best_threads, best_batch_threads; // for -t and -tb
    bool fits;                                // with no paging
    bool rough;                               // a warning says what had to be guessed
    // A server's `memory_bytes` are those at its start, and these once chats have filled its
    // caches.
    int64_t peak_memory_bytes;
    int64_t checkpoint_bytes, prompt_cache_bytes;     // parts of that
    int64_t weight_bytes, state_bytes, compute_bytes; // as llama.cpp's log has them
    int64_t max_context;                              // the longest that fits; 0 for none
    int64_t slots;                                    // 0 unless it is a server
    int64_t cpu_expert_layers;
} tunemul_prediction;

// Predicts llama.cpp's speed and memory on the profile's first machine, from the header of `model`,
// a local file or a preset. Set the prediction's `struct_size` first. `options` may be NULL.
// TUNEMUL_UNTUNED means that the profile has no rates for those kernels.
TUNEMUL_API tunemul_status tunemul_predict(const tunemul_profile *profile, const char *model,
                                           const tunemul_predict_options *options,
                                           tunemul_prediction *prediction);

// ---- Plans ----

typedef struct tunemul_plan_options {
    size_t struct_size;
    // NULL for the usual. Its `threads` are the head's, and a `context` of 0 is at least 4096, or
    // all that the model was trained on. Its layers and `without_plugin` stay 0.
    const tunemul_predict_options *request;
    bool for_prompt;    // shorten the prompt's time, in place of a token's
    const char *memory; // as --memory, such as "laptop=6GiB,desktop/CUDA0=7GiB"; or NULL
    const char *links;  // as --link, such as "2.5Gbit,laptop=200Mbit:4ms"; or NULL
} tunemul_plan_options;

// The library allocates these two, and sets their sizes.
typedef struct tunemul_share {
    size_t struct_size;
    const char *machine, *device;
    int64_t first_layer, layers;
    bool has_output;
    int64_t memory_bytes;
} tunemul_share;

typedef struct tunemul_split {
    size_t struct_size;
    size_t share_count;                 // 0 if nothing fits
    const tunemul_share *const *shares; // in the order of their layers, the head's CPU first
    int64_t cpu_expert_layers;          // as --n-cpu-moe
    double prompt_tps, generation_tps;  // 0 for no tokens, or if nothing fits
    int64_t context;
    int64_t missing_bytes;   // that the head lacks, at the least, to do without paging
    int64_t fitting_context; // if it lacks any, the longest that would fit; 0 for none
    bool rough;              // a warning says what had to be guessed
} tunemul_split;

// Finds the layers for each device of the profiles' machines that make llama.cpp fastest. The first
// machine is the head, and the others are RPC servers. `options` may be NULL.
TUNEMUL_API tunemul_status tunemul_plan(const tunemul_profile *const *profiles, size_t count,
                                        const char *model, const tunemul_plan_options *options,
                                        tunemul_split **split);
TUNEMUL_API void tunemul_split_free(tunemul_split *split);

#ifdef __cplusplus
}
#endif

#endif
