// The BLAS backend. In each round every worker decodes one panel of weights to F32, multiplies it
// with a single-threaded SGEMM and stores its part of Y, so no more than a few panels ever exist.
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "backends/run.h"
#include "base/size.h"
#include "devices/blas/library.h"

enum { MOST_ROWS = 1024, MOST_COLUMNS = 256, PANEL_VALUES = 2 << 20 };

typedef struct job {
    const tm_blas *blas;
    const tunemul_product *product;
    int64_t block_rows, panel_columns;
    int64_t x_floats, panel_floats, output_floats; // each a whole number of cache lines
    float *workspace;                              // X, then each worker's panel and outputs
    int64_t matrix, first_row, rows, first_column; // of the round at hand
} job;

typedef struct share {
    int64_t first_column, columns;
    float *panel, *outputs;
} share;

static job plan(const tunemul_product *product, int workers) {
    const int64_t line = TM_CACHE_LINE / sizeof(float);
    const int64_t rows = tm_min(tm_product_rows(product), MOST_ROWS);
    const int64_t widest = tm_clamp(PANEL_VALUES / product->k, line, MOST_COLUMNS);
    const int64_t rounds = tm_ceil_div(product->n, widest * workers);
    const int64_t columns = tm_round_up(tm_ceil_div(product->n, rounds * workers), line);
    return (job){.product = product,
                 .block_rows = rows,
                 .panel_columns = columns,
                 .x_floats = tm_round_up(rows * product->k, line),
                 .panel_floats = columns * product->k,
                 .output_floats = columns * rows};
}

static share share_of(const job *job, int worker) {
    const int64_t first = job->first_column + worker * job->panel_columns;
    float *panel =
        job->workspace + job->x_floats + worker * (job->panel_floats + job->output_floats);
    return (share){first, tm_clamp(job->product->n - first, 0, job->panel_columns), panel,
                   panel + job->panel_floats};
}

static void prepare(void *argument, int worker, int workers) {
    const job *job = argument;
    const tunemul_product *product = job->product;
    if (job->first_column == 0)
        for (int64_t row = worker; row < job->rows; row += workers)
            tm_gather(tm_product_x(product, job->matrix, job->first_row + row),
                      product->x_strides.element, sizeof(float), product->k,
                      job->workspace + row * product->k);
    const tm_type *type = tm_type_find(product->type);
    const share own = share_of(job, worker);
    for (int64_t column = 0; column < own.columns; column++)
        tm_read_weights(type, tm_product_w(product, job->matrix, own.first_column + column),
                        product->w_strides.element, product->k, own.panel + column * product->k);
}

static void compute(void *argument, int worker, int workers) {
    (void)workers;
    const job *job = argument;
    const share own = share_of(job, worker);
    const int k = (int)job->product->k, columns = (int)own.columns;
    if (columns > 0)
        job->blas->sgemm(TUNEMUL_ROW_MAJOR, TUNEMUL_NO_TRANS, TUNEMUL_TRANS, (int)job->rows,
                         columns, k, 1, job->workspace, k, own.panel, k, 0, own.outputs, columns);
}

static void finish(void *argument, int worker, int workers) {
    (void)workers;
    const job *job = argument;
    const share own = share_of(job, worker);
    const int64_t stride = job->product->y_strides.element;
    for (int64_t row = 0; row < job->rows && own.columns > 0; row++)
        tm_scatter_floats(own.outputs + row * own.columns, own.columns,
                          tm_product_y(job->product, job->matrix, job->first_row + row) +
                              own.first_column * stride,
                          stride);
}

static bool accepts(void *user, const tunemul_product *product, int workers,
                    size_t *workspace_bytes) {
    (void)user;
    if (product->k > INT_MAX / MOST_ROWS) return false; // a BLAS may index with int
    const job job = plan(product, workers);
    *workspace_bytes =
        (size_t)(job.x_floats + workers * (job.panel_floats + job.output_floats)) * sizeof(float);
    return true;
}

static tunemul_status run(void *user, const tunemul_product *product, int workers, void *workspace,
                          tunemul_run *run) {
    job job = plan(product, workers);
    job.blas = user;
    job.workspace = workspace;
    const int64_t rows = tm_product_rows(product);
    tm_blas_enter(job.blas);
    for (job.matrix = 0; job.matrix < tm_product_matrices(product); job.matrix++) {
        for (job.first_row = 0; job.first_row < rows; job.first_row += job.block_rows) {
            job.rows = tm_min(job.block_rows, rows - job.first_row);
            for (job.first_column = 0; job.first_column < product->n;
                 job.first_column += workers * job.panel_columns) {
                tunemul_run_stage(run, TUNEMUL_PREPARE, prepare, &job);
                tunemul_run_stage(run, TUNEMUL_COMPUTE, compute, &job);
                tunemul_run_stage(run, TUNEMUL_FINISH, finish, &job);
            }
        }
    }
    tm_blas_leave(job.blas);
    return TUNEMUL_OK;
}

static tunemul_status open_blas(const tm_machine *machine, tm_backend_state *opened,
                                tm_strategies *list) {
    opened->state = malloc(sizeof(tm_blas));
    if (!opened->state) return TM_OUT_OF_MEMORY();
    TM_TRY(tm_blas_load(opened->state, opened->detail, sizeof opened->detail));
    for (int i = 0; i < machine->thread_count_total; i++) {
        tm_strategy strategy = {
            .type = TM_ANY_TYPE,
            .threads = machine->thread_counts[i],
            .stages = {{"cpu", TUNEMUL_PARALLEL, TUNEMUL_SPIN, false},
                       {"blas", TUNEMUL_PARALLEL, TUNEMUL_SPIN, false},
                       {"cpu", TUNEMUL_PARALLEL, TUNEMUL_SPIN, false}},
            .default_up_to = i == 0 ? INT64_MAX : 0,
            .accepts = accepts,
            .run = run,
            .user = opened->state,
        };
        snprintf(strategy.name, sizeof strategy.name, "blas/sgemm/t%d", strategy.threads);
        TM_TRY(tm_strategies_add(list, &strategy));
    }
    return TUNEMUL_OK;
}

const tm_backend tm_blas_backend = {"blas", open_blas};
