#include "backends/cpu/driver.h"

#include "backends/cpu/job.h"
#include "machine/features.h"

// Walks through the next task's weights, so that memory works while the tiles compute.
typedef struct prefetcher {
    const uint8_t *row;
    int64_t offset, row_bytes, row_stride, rows;
    int64_t step; // bytes for each tile
    tm_upcoming upcoming;
} prefetcher;

static prefetcher start_prefetch(const tm_job *job, const tm_task *current, const tm_task *next) {
    const tunemul_product *product = job->product;
    prefetcher ahead = {.upcoming.directly = tm_cpu_prefetches_directly()};
    if (!next) return ahead;
    if (product->packed) {
        ahead.row = (const uint8_t *)product->w +
                    tm_job_packed_offset(job, next->group.matrix, next->first_column, 0);
        ahead.row_stride = ahead.row_bytes = job->units * job->kernel->unpacked_bytes;
        ahead.rows = next->panels;
    } else if (product->w_strides.element == job->type->block_bytes) {
        ahead.row = tm_product_w(product, next->group.matrix, next->first_column);
        ahead.row_bytes = tm_row_bytes(job->type, product->k);
        ahead.row_stride = product->w_strides.row;
        ahead.rows = next->columns;
    }
    if (ahead.row_stride == ahead.row_bytes) {
        ahead.row_bytes *= ahead.rows;
        ahead.rows = 1;
    }
    const int64_t tiles =
        job->units * current->panels * tm_ceil_div(current->rows, job->kernel->rows);
    ahead.step = tm_round_up(tm_ceil_div(ahead.rows * ahead.row_bytes, tiles), TM_CACHE_LINE);
    return ahead;
}

// With nothing left, an address that is in the cache.
static inline const tm_upcoming *next_upcoming(prefetcher *ahead) {
    const bool is_done = ahead->rows == 0 || ahead->step == 0;
    ahead->upcoming.at = is_done ? (const uint8_t *)ahead : ahead->row + ahead->offset;
    ahead->upcoming.bytes = is_done ? 0 : tm_min(ahead->step, ahead->row_bytes - ahead->offset);
    ahead->offset += ahead->upcoming.bytes;
    if (!is_done && ahead->offset == ahead->row_bytes) {
        ahead->offset = 0;
        if (--ahead->rows > 0) ahead->row += ahead->row_stride;
    }
    return &ahead->upcoming;
}

static char *output_row(const tm_job *job, const tm_task *task, int64_t row) {
    char *y = job->routing ? job->routing->y[task->group.first + task->first_row + row]
                           : tm_product_y(job->product, task->group.matrix, task->first_row + row);
    return y + task->first_column * job->product->y_strides.element;
}

// A task's piece of each row of Y is too short for the hardware to prefetch.
static void prefetch_outputs(const tm_job *job, const tm_task *task, int64_t row, int64_t end) {
    const int64_t bytes = task->columns * (int64_t)sizeof(float);
    for (; row < end; row++) {
        const char *y = output_row(job, task, row);
        for (int64_t at = 0; at < bytes; at += TM_CACHE_LINE) __builtin_prefetch(y + at, 1, 2);
    }
}

static void store_totals(const tm_job *job, const tm_task *task, const float *totals, int64_t row,
                         int64_t end) {
    const int64_t stride = job->product->y_strides.element, width = job->kernel->columns;
    for (; row < end; row++) {
        char *y = output_row(job, task, row);
        for (int64_t column = 0; column < task->columns; column += TM_PANEL) {
            const int64_t across = column & (width - 1);
            const float *from = totals + (column - across) * task->rows + row * width + across;
            const int64_t count = tm_min(TM_PANEL, task->columns - column);
            if (count == TM_PANEL && stride == sizeof(float)) // inlined, unlike the general case
                memcpy(y + column * stride, from, TM_PANEL * sizeof(float));
            else tm_scatter_floats(from, count, y + column * stride, stride);
        }
    }
}

static void run_tiles(const tm_job *job, const tm_task *task, prefetcher ahead, char *scratch) {
    const tm_kernel *kernel = job->kernel;
    const int64_t matrix = task->group.matrix;
    const bool packed = job->product->packed != NULL;
    float *totals = (float *)scratch;
    memset(totals, 0, (size_t)(task->panels * task->rows * kernel->columns) * sizeof(float));
    tm_panel_rows panels[TM_MOST_PANELS];
    for (int64_t panel = 0; panel < task->panels && !packed; panel++)
        tm_job_panel(job, matrix, task->first_column + panel * kernel->columns, &panels[panel]);

    for (int64_t unit = 0; unit < job->units; unit++) {
        const int64_t count = tm_job_unit_values(job, unit);
        const char *unpacked[TM_MOST_PANELS];
        for (int64_t panel = 0; panel < task->panels; panel++) {
            const int64_t column = task->first_column + panel * kernel->columns;
            char *own = scratch + job->totals_bytes + panel * kernel->unpacked_bytes;
            if (!packed) kernel->unpack(&panels[panel], unit * TM_UNIT, count, own);
            unpacked[panel] = packed ? (const char *)job->product->w +
                                           tm_job_packed_offset(job, matrix, column, unit)
                                     : own;
        }
        const char *x = tm_job_prepared(job, &task->group, unit, task->first_row);
        for (int64_t row = 0; row < task->rows; row += kernel->rows) {
            const int rows = (int)tm_min(kernel->rows, task->rows - row);
            // Rows are stored as they end, so that their lines of Y arrive while the tiles compute.
            const bool is_last = unit == job->units - 1;
            if (is_last) prefetch_outputs(job, task, row, row + rows);
            for (int64_t panel = 0; panel < task->panels; panel++) {
                kernel->tile(unpacked[panel], x + row * kernel->format->unit_bytes, count, rows,
                             totals + (panel * task->rows + row) * kernel->columns,
                             next_upcoming(&ahead));
            }
            if (is_last) store_totals(job, task, totals, row, row + rows);
        }
    }
}

static void run_dots(const tm_job *job, const tm_task *task, const tm_task *next, float *totals) {
    const tm_kernel *kernel = job->kernel;
    for (int64_t panel = 0; panel < task->panels; panel++) {
        tm_panel_rows w;
        tm_job_panel(job, task->group.matrix, task->first_column + panel * kernel->columns, &w);
        if (panel + 1 < task->panels) w.ahead = kernel->columns * job->product->w_strides.row;
        else if (next)
            w.ahead =
                tm_product_w(job->product, next->group.matrix, next->first_column) - w.rows[0];
        for (int64_t row = 0; row < task->rows; row += kernel->rows)
            kernel->dot(&w, job->product->k,
                        tm_job_prepared(job, &task->group, 0, task->first_row + row),
                        task->group.rows * kernel->format->unit_bytes,
                        (int)tm_min(kernel->rows, task->rows - row),
                        totals + (panel * task->rows + row) * kernel->columns);
    }
    store_totals(job, task, totals, 0, task->rows);
}

static void compute(void *argument, int worker, int workers) {
    const tm_job *job = argument;
    char *scratch = job->scratch + worker * job->scratch_bytes;
    tm_task_cursor cursor = {.ranges = job->ranges, .workers = workers, .worker = worker};
    for (int64_t index; tm_tasks_take(&cursor, &index);) {
        const tm_task task = tm_job_task(job, index);
        if (task.rows <= 0) continue;
        tm_task following;
        const tm_task *next =
            tm_tasks_continue(&cursor) && tm_job_next_weights(job, index, &following) ? &following
                                                                                      : NULL;
        if (job->kernel->dot) run_dots(job, &task, next, (float *)scratch);
        else run_tiles(job, &task, start_prefetch(job, &task, next), scratch);
    }
}

bool tm_cpu_accepts(void *user, const tunemul_product *product, int workers,
                    size_t *workspace_bytes) {
    const tm_job job = tm_job_plan(user, product, NULL, workers);
    if (!product->packed && !job.kernel->strided &&
        product->w_strides.element != job.type->block_bytes)
        return false;
    *workspace_bytes = (size_t)tm_job_workspace(&job);
    return true;
}

tunemul_status tm_cpu_run(void *user, const tunemul_product *product, int workers, void *workspace,
                          tunemul_run *run) {
    tm_job job = tm_job_plan(user, product, NULL, workers);
    tm_job_place(&job, workspace);
    tm_run_stage_on(run, TUNEMUL_PREPARE, job.preparers, tm_job_prepare, &job);
    tm_run_stage_on(run, TUNEMUL_COMPUTE, job.workers, compute, &job);
    return TUNEMUL_OK;
}

static tm_job plan_call(const tm_cpu_call *call) {
    return tm_job_plan(call->strategy->user, call->product, call->routing, call->strategy->threads);
}

int64_t tm_cpu_workspace(const tm_cpu_call *call) {
    const tm_job job = plan_call(call);
    return tm_job_workspace(&job);
}

void tm_cpu_multiply(const tm_cpu_call *call, const tm_threads *threads, void *workspace) {
    tm_job job = plan_call(call);
    tm_job_place(&job, workspace);
    if (!call->x_is_prepared) tm_parallel_for(threads, job.preparers, tm_job_prepare, &job);
    tm_parallel_for(threads, job.workers, compute, &job);
}

int64_t tm_cpu_packed_bytes(void *user, const tunemul_product *product) {
    const tm_job job = tm_job_plan(user, product, NULL, 1);
    return tm_job_packed_offset(&job, job.groups, 0, 0);
}

void tm_cpu_pack(void *user, const tunemul_product *product, void *packed) {
    const tm_job job = tm_job_plan(user, product, NULL, 1);
    for (int64_t matrix = 0; matrix < job.groups; matrix++) {
        for (int64_t column = 0; column < product->n; column += job.kernel->columns) {
            tm_panel_rows panel;
            tm_job_panel(&job, matrix, column, &panel);
            for (int64_t unit = 0; unit < job.units; unit++)
                job.kernel->unpack(&panel, unit * TM_UNIT, tm_job_unit_values(&job, unit),
                                   (char *)packed +
                                       tm_job_packed_offset(&job, matrix, column, unit));
        }
    }
}
