// A matmul on the CPU's kernels, cut into tasks. Planning reads none of the data.
#pragma once

#include "kernels/elementwise.h"
#include "kernels/matmul.h"
#include "ops/routing.h"
#include "runtime/worker.h"

enum { TM_MOST_PANELS = 16, TM_MOST_BLOCKINGS = 4 };

// Narrow tasks of a tile kernel read the weights in order, which a batch that waits for memory
// needs. Wide ones reuse each row of X for several panels.
typedef struct tm_blocking {
    const tm_kernel *kernel;
    const tm_core *core;
    bool is_wide;
} tm_blocking;

// Of Y that it takes at once, at most: a panel times a power of two.
static inline int64_t tm_blocking_columns(const tm_blocking *blocking) {
    const tm_kernel *kernel = blocking->kernel;
    if (kernel->dot) return blocking->core->dot_columns;
    if (!blocking->is_wide) return kernel->columns;
    return kernel->wide_columns ? kernel->wide_columns : blocking->core->tile_columns;
}

// Of those, as many as have a unit unpacked at a time, which the first-level cache must hold.
static inline int64_t tm_unpacked_columns(const tm_kernel *kernel) {
    return kernel->wide_columns ? kernel->columns : 64;
}

// A gated feed-forward layer's first half: Y = activation(X gateᵀ + gate bias, X Wᵀ + bias).
typedef struct tm_gating {
    const void *w; // the gate's weights, laid out as the matmul's; NULL for a plain matmul
    const float *gate_bias, *bias; // NULL, or a row of N for each matrix
    // Its rows are the result, the gate's values and the others, and its parameters are these.
    void (*activation)(const void *parameters, char *const *rows);
    tm_row_shape parameters;
} tm_gating;

// X is first normalized, and then multiplied by a row of factors, as a worker quantizes it.
typedef struct tm_norm_of_x {
    // Row functions as in tm_gating. They are NULL for a plain matmul.
    void (*normalize)(const void *parameters, char *const *rows);
    void (*multiply)(const void *parameters, char *const *rows);
    tm_row_shape parameters;
    const float *factors;
} tm_norm_of_x;

typedef struct tm_matmul {
    // With `experts`, M counts a token's slots, batches[0] the tokens and w_batches[0] the experts.
    tunemul_product product;
    bool experts;
    const tm_routing *routing; // of the experts, by the time it runs
    bool is_gated;
    tm_gating gating;
    tm_norm_of_x norm; // only without `x_format`
    // Experts take the first blocking that reaches their rows. Any other matmul has just one.
    tm_blocking blockings[TM_MOST_BLOCKINGS];
    int64_t up_to[TM_MOST_BLOCKINGS];
    // X, quantized beforehand as [matrix][unit][row]; for experts, as [unit][token]. A worker
    // quantizes for itself the rows that it needs in any other format.
    const tm_format *x_format; // may be NULL
    char *x;
    int64_t x_source; // equal in jobs that may use each other's held rows

    // tm_matmul_plan sets the rest.
    const tm_type *type;
    int64_t units, rows; // those of one matrix; for experts, the most in a group
    int64_t task_columns, task_rows, column_parts, row_parts;
    int workers;
    // A worker's scratch holds the totals as [panel][row][column], then the gate's, and then one
    // unpacked unit of some panels.
    int64_t totals_bytes, scratch_bytes, held_bytes;
} tm_matmul;

typedef struct tm_task {
    tm_group group;      // `first` is a row of the matrix or, for experts, a route
    int64_t group_index; // equal in tasks that have the same rows of X
    int64_t first_column, columns;
} tm_task;

void tm_matmul_plan(tm_matmul *matmul, int workers);

tm_task_cursor tm_matmul_tasks(const tm_matmul *matmul, const tm_worker *worker);
tm_task tm_matmul_task(const tm_matmul *matmul, const tm_task_cursor *cursor, int64_t index);

// Their state is a tm_matmul. The second asks for the first weights of a worker's own range.
tm_job_function tm_matmul_run, tm_matmul_prefetch;

// Quantizes `count` values that lie `stride` bytes apart, into units that lie `unit_stride` apart.
void tm_quantize_row(const tm_format *format, const char *x, int64_t stride, int64_t count,
                     char *units, int64_t unit_stride);

// The panel of weights that starts at `first`, of which so many rows exist.
void tm_matmul_panel(const tm_matmul *matmul, const tm_kernel *kernel, const uint8_t *first,
                     int64_t rows, tm_panel_rows *panel);

static inline int64_t tm_matmul_unit_values(const tm_matmul *matmul, int64_t unit) {
    return tm_min(TM_UNIT, matmul->product.k - unit * TM_UNIT);
}

// In a packed copy, which holds every unit of every panel, unpacked.
static inline int64_t tm_matmul_packed_offset(const tm_matmul *matmul, int64_t matrix,
                                              int64_t column) {
    const tm_kernel *kernel = matmul->blockings[0].kernel;
    const int64_t panel =
        matrix * tm_ceil_div(matmul->product.n, kernel->columns) + column / kernel->columns;
    return tm_mul(panel * matmul->units, kernel->unpacked_bytes);
}
