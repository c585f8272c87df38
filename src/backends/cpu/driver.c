#include "backends/cpu/driver.h"

#include "backends/cpu/queue.h"
#include "backends/run.h"

enum {
    MOST_PANELS = 8,       // in one task
    MOST_TASK_ROWS = 516,  // a whole number of every kernel's rows, and at least a usual prompt
    FEWEST_TASK_ROWS = 48, // with fewer, unpacking again costs more than an idle worker
    TASKS_PER_WORKER = 8,  // enough to even out the ends
    WORKER_MULTIPLIES = 1 << 16, // less work than this does not pay for waking a worker
    WORKER_UNITS = 64,           // likewise, of activations to prepare
};

typedef struct job {
    const tm_kernel *kernel;
    const tunemul_product *product;
    const tm_type *type;
    int64_t matrices, rows, units;
    int64_t task_columns, task_rows, column_groups, row_groups;
    int workers;
    // The workspace holds the ranges, then X as [matrix][unit][row], then each worker's scratch:
    // totals as [panel][row][column], then one unpacked unit of each panel.
    int64_t x_bytes, totals_bytes, scratch_bytes;
    tm_task_range *ranges;
    char *x, *scratch;
} job;

typedef struct task {
    int64_t matrix, first_column, columns, panels, first_row, rows;
} task;

// Walks through the next task's weights, so that memory works while the tiles compute.
typedef struct prefetcher {
    const uint8_t *row;
    int64_t offset, row_bytes, row_stride, rows;
    int64_t step; // bytes for each tile
} prefetcher;

static int64_t count_tasks(const job *job) {
    return job->matrices * tm_ceil_div(job->product->n, job->task_columns) *
           tm_ceil_div(job->rows, job->task_rows);
}

static void cut_rows(job *job, int64_t groups) {
    job->task_rows = tm_round_up(tm_ceil_div(job->rows, groups), job->kernel->rows);
}

static job plan(const tm_blocking *blocking, const tunemul_product *product, int workers) {
    const tm_kernel *kernel = blocking->kernel;
    job job = {.kernel = kernel,
               .product = product,
               .type = tm_type_find(product->type),
               .matrices = tm_product_matrices(product),
               .rows = tm_product_rows(product),
               .units = tm_ceil_div(product->k, TM_UNIT),
               .task_columns = tm_min(blocking->columns, (int64_t)MOST_PANELS * TM_PANEL)};
    const int64_t multiplies = tm_mul(tm_mul(job.matrices * job.rows, product->n), product->k);
    job.workers = (int)tm_clamp(multiplies / WORKER_MULTIPLIES, 1, workers);

    const int64_t wanted = job.workers > 1 ? job.workers * TASKS_PER_WORKER : 1;
    int64_t row_groups = tm_ceil_div(job.rows, MOST_TASK_ROWS);
    cut_rows(&job, row_groups);
    while (count_tasks(&job) < wanted && job.task_columns > TM_PANEL) job.task_columns /= 2;
    while (count_tasks(&job) < wanted && job.task_rows / 2 >= FEWEST_TASK_ROWS)
        cut_rows(&job, row_groups *= 2);
    job.column_groups = tm_ceil_div(product->n, job.task_columns);
    job.row_groups = tm_ceil_div(job.rows, job.task_rows);
    job.workers = (int)tm_min(job.workers, count_tasks(&job));

    job.x_bytes = tm_mul(job.matrices * job.rows * job.units, kernel->format->unit_bytes);
    job.totals_bytes = job.task_columns * job.task_rows * (int64_t)sizeof(float);
    job.scratch_bytes = job.totals_bytes + job.task_columns / TM_PANEL * kernel->unpacked_bytes;
    return job;
}

static task task_at(const job *job, int64_t index) {
    const int64_t group = index / job->row_groups;
    task task = {.matrix = group / job->column_groups,
                 .first_column = group % job->column_groups * job->task_columns,
                 .first_row = index % job->row_groups * job->task_rows};
    task.columns = tm_min(job->task_columns, job->product->n - task.first_column);
    task.panels = tm_ceil_div(task.columns, TM_PANEL);
    task.rows = tm_min(job->task_rows, job->rows - task.first_row);
    return task;
}

static char *prepared(const job *job, int64_t matrix, int64_t unit, int64_t row) {
    return job->x +
           ((matrix * job->units + unit) * job->rows + row) * job->kernel->format->unit_bytes;
}

static int64_t unit_values(const job *job, int64_t unit) {
    return tm_min(TM_UNIT, job->product->k - unit * TM_UNIT);
}

static int64_t packed_offset(const job *job, int64_t matrix, int64_t column, int64_t unit) {
    const int64_t panel = matrix * tm_ceil_div(job->product->n, TM_PANEL) + column / TM_PANEL;
    return tm_mul(panel * job->units + unit, job->kernel->unpacked_bytes);
}

static void find_panel(const job *job, int64_t matrix, int64_t column, tm_panel_rows *panel) {
    const tunemul_product *product = job->product;
    const uint8_t *first = tm_product_w(product, matrix, column);
    panel->type = job->type;
    panel->block_stride = product->w_strides.element;
    for (int64_t i = 0; i < TM_PANEL; i++)
        panel->rows[i] = first + tm_min(i, product->n - 1 - column) * product->w_strides.row;
}

static void prepare(void *argument, int worker, int workers) {
    const job *job = argument;
    const int64_t stride = job->product->x_strides.element;
    const int64_t total = job->matrices * job->rows * job->units;
    const int64_t share = tm_ceil_div(total, workers), end = tm_min(total, share * (worker + 1));
    for (int64_t index = share * worker; index < end;) {
        const int64_t matrix = index / job->units / job->rows, row = index / job->units % job->rows;
        const char *x = tm_product_x(job->product, matrix, row);
        for (int64_t unit = index % job->units; unit < job->units && index < end; unit++, index++) {
            float gathered[TM_UNIT];
            const float *values = (const float *)(x + unit * TM_UNIT * stride);
            if (stride != sizeof(float)) {
                tm_gather(values, stride, sizeof(float), unit_values(job, unit), gathered);
                values = gathered;
            }
            job->kernel->format->prepare(values, unit_values(job, unit),
                                         prepared(job, matrix, unit, row));
        }
    }
}

static prefetcher start_prefetch(const job *job, const task *current, int64_t next_index) {
    const tunemul_product *product = job->product;
    prefetcher ahead = {0};
    if (next_index >= job->matrices * job->column_groups * job->row_groups) return ahead;
    const task next = task_at(job, next_index);
    if (next.first_row > 0) return ahead; // the same weights again
    if (product->packed) {
        ahead.row =
            (const uint8_t *)product->w + packed_offset(job, next.matrix, next.first_column, 0);
        ahead.row_stride = ahead.row_bytes = job->units * job->kernel->unpacked_bytes;
        ahead.rows = next.panels;
    } else if (product->w_strides.element == job->type->block_bytes) {
        ahead.row = tm_product_w(product, next.matrix, next.first_column);
        ahead.row_bytes = tm_row_bytes(job->type, product->k);
        ahead.row_stride = product->w_strides.row;
        ahead.rows = next.columns;
    }
    const int64_t tiles =
        job->units * current->panels * tm_ceil_div(current->rows, job->kernel->rows);
    ahead.step = tm_ceil_div(ahead.rows * ahead.row_bytes, tiles);
    return ahead;
}

static inline void prefetch_some(prefetcher *ahead) {
    for (int64_t left = ahead->step; left > 0 && ahead->rows > 0; left -= TM_CACHE_LINE) {
        __builtin_prefetch(ahead->row + ahead->offset, 0, 2);
        ahead->offset += TM_CACHE_LINE;
        if (ahead->offset < ahead->row_bytes) continue;
        ahead->offset = 0;
        if (--ahead->rows > 0) ahead->row += ahead->row_stride;
    }
}

static void run_tiles(const job *job, const task *task, prefetcher ahead, char *scratch) {
    const tm_kernel *kernel = job->kernel;
    const bool packed = job->product->packed != NULL;
    float *totals = (float *)scratch;
    memset(totals, 0, (size_t)(task->panels * task->rows * TM_PANEL) * sizeof(float));
    tm_panel_rows panels[MOST_PANELS];
    for (int64_t panel = 0; panel < task->panels && !packed; panel++)
        find_panel(job, task->matrix, task->first_column + panel * TM_PANEL, &panels[panel]);

    for (int64_t unit = 0; unit < job->units; unit++) {
        const int64_t count = unit_values(job, unit);
        const char *unpacked[MOST_PANELS];
        for (int64_t panel = 0; panel < task->panels; panel++) {
            char *own = scratch + job->totals_bytes + panel * kernel->unpacked_bytes;
            if (!packed) kernel->unpack(&panels[panel], unit * TM_UNIT, count, own);
            unpacked[panel] = !packed
                                  ? own
                                  : (const char *)job->product->w +
                                        packed_offset(job, task->matrix,
                                                      task->first_column + panel * TM_PANEL, unit);
        }
        const char *x = prepared(job, task->matrix, unit, task->first_row);
        for (int64_t row = 0; row < task->rows; row += kernel->rows) {
            const int rows = (int)tm_min(kernel->rows, task->rows - row);
            for (int64_t panel = 0; panel < task->panels; panel++) {
                prefetch_some(&ahead);
                kernel->tile(unpacked[panel], x + row * kernel->format->unit_bytes, count, rows,
                             totals + (panel * task->rows + row) * TM_PANEL);
            }
        }
    }
}

static void run_dots(const job *job, const task *task, float *totals) {
    const tm_kernel *kernel = job->kernel;
    for (int64_t panel = 0; panel < task->panels; panel++) {
        tm_panel_rows w;
        find_panel(job, task->matrix, task->first_column + panel * TM_PANEL, &w);
        for (int64_t row = 0; row < task->rows; row += kernel->rows)
            kernel->dot(&w, job->product->k, prepared(job, task->matrix, 0, task->first_row + row),
                        job->rows * kernel->format->unit_bytes,
                        (int)tm_min(kernel->rows, task->rows - row),
                        totals + (panel * task->rows + row) * TM_PANEL);
    }
}

static void store_totals(const job *job, const task *task, const float *totals) {
    const int64_t stride = job->product->y_strides.element;
    for (int64_t row = 0; row < task->rows; row++) {
        char *y = tm_product_y(job->product, task->matrix, task->first_row + row);
        for (int64_t panel = 0; panel < task->panels; panel++) {
            const float *from = totals + (panel * task->rows + row) * TM_PANEL;
            char *to = y + (task->first_column + panel * TM_PANEL) * stride;
            const int64_t count = tm_min(TM_PANEL, task->columns - panel * TM_PANEL);
            if (count == TM_PANEL && stride == sizeof(float))
                memcpy(to, from, TM_PANEL * sizeof(float)); // inlined, unlike the general case
            else tm_scatter_floats(from, count, to, stride);
        }
    }
}

static void compute(void *argument, int worker, int workers) {
    const job *job = argument;
    char *scratch = job->scratch + worker * job->scratch_bytes;
    tm_task_cursor cursor = {.ranges = job->ranges, .workers = workers, .worker = worker};
    for (int64_t index; tm_tasks_take(&cursor, &index);) {
        const task task = task_at(job, index);
        if (job->kernel->dot) run_dots(job, &task, (float *)scratch);
        else run_tiles(job, &task, start_prefetch(job, &task, index + 1), scratch);
        store_totals(job, &task, (const float *)scratch);
    }
}

bool tm_cpu_accepts(void *user, const tunemul_product *product, int workers,
                    size_t *workspace_bytes) {
    const job job = plan(user, product, workers);
    if (!product->packed && !job.kernel->strided &&
        product->w_strides.element != job.type->block_bytes)
        return false;
    *workspace_bytes = (size_t)tm_add(
        job.x_bytes, job.workers * ((int64_t)sizeof(tm_task_range) + job.scratch_bytes));
    return true;
}

tunemul_status tm_cpu_run(void *user, const tunemul_product *product, int workers, void *workspace,
                          tunemul_run *run) {
    job job = plan(user, product, workers);
    job.ranges = workspace;
    job.x = (char *)(job.ranges + job.workers);
    job.scratch = job.x + job.x_bytes;
    tm_tasks_split(job.ranges, job.workers, count_tasks(&job));
    const int64_t units = job.matrices * job.rows * job.units;
    tm_run_stage_on(run, TUNEMUL_PREPARE, (int)tm_clamp(units / WORKER_UNITS, 1, workers), prepare,
                    &job);
    tm_run_stage_on(run, TUNEMUL_COMPUTE, job.workers, compute, &job);
    return TUNEMUL_OK;
}

int64_t tm_cpu_packed_bytes(void *user, const tunemul_product *product) {
    const job job = plan(user, product, 1);
    return packed_offset(&job, job.matrices, 0, 0);
}

void tm_cpu_pack(void *user, const tunemul_product *product, void *packed) {
    const job job = plan(user, product, 1);
    for (int64_t matrix = 0; matrix < job.matrices; matrix++) {
        for (int64_t column = 0; column < product->n; column += TM_PANEL) {
            tm_panel_rows panel;
            find_panel(&job, matrix, column, &panel);
            for (int64_t unit = 0; unit < job.units; unit++)
                job.kernel->unpack(&panel, unit * TM_UNIT, unit_values(&job, unit),
                                   (char *)packed + packed_offset(&job, matrix, column, unit));
        }
    }
}
