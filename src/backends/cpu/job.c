#include "backends/cpu/job.h"

#include "machine/features.h"

enum {
    MOST_TASK_ROWS = 516,        // a whole number of every tile's rows, and at least a usual prompt
    FEWEST_TASK_ROWS = 48,       // with fewer, unpacking again costs more than uneven ends
    TASKS_PER_WORKER = 4,        // enough to even out the ends
    WORKER_MULTIPLIES = 1 << 16, // less work than this does not pay for waking a worker
    WORKER_UNITS = 64,           // nor do fewer activations to prepare
};

static void cut(tm_job *job, int64_t columns, int64_t row_parts) {
    job->task_columns = columns;
    job->task_rows = tm_round_up(tm_ceil_div(job->most_rows, row_parts), job->kernel->rows);
    job->column_parts = tm_ceil_div(job->product->n, job->task_columns);
    job->row_parts = tm_ceil_div(job->most_rows, job->task_rows);
}

tm_job tm_job_plan(const tm_blocking *blocking, const tunemul_product *product,
                   const tm_routing *routing, int workers) {
    const tm_kernel *kernel = blocking->kernel;
    tm_job job = {.kernel = kernel,
                  .product = product,
                  .routing = routing,
                  .type = tm_type_find(product->type),
                  .groups = routing ? routing->group_count : tm_product_matrices(product),
                  .units = tm_ceil_div(product->k, TM_UNIT),
                  .most_rows = routing ? routing->most_rows : tm_product_rows(product)};
    job.all_rows = routing ? routing->route_count : job.groups * job.most_rows;
    const int64_t multiplies = tm_mul(tm_mul(job.all_rows, product->n), product->k);
    job.workers = (int)tm_clamp(multiplies / WORKER_MULTIPLIES, 1, workers);

    const int64_t wanted = job.workers > 1 ? job.workers * TASKS_PER_WORKER : 1;
    int64_t row_parts = tm_ceil_div(job.most_rows, MOST_TASK_ROWS);
    cut(&job, tm_min(blocking->columns, (int64_t)TM_MOST_PANELS * kernel->columns), row_parts);
    while (tm_job_tasks(&job) < wanted && job.task_columns > kernel->columns)
        cut(&job, job.task_columns / 2, row_parts);
    while (tm_job_tasks(&job) < wanted && job.task_rows / 2 >= FEWEST_TASK_ROWS)
        cut(&job, job.task_columns, row_parts *= 2);
    // But it costs less than an idle worker.
    while (tm_job_tasks(&job) < job.workers && job.task_rows > kernel->rows)
        cut(&job, job.task_columns, ++row_parts);
    job.workers = (int)tm_min(job.workers, tm_job_tasks(&job));
    job.slices = routing ? tm_min(job.workers, job.column_parts) : 1;
    job.preparers = (int)tm_clamp(job.all_rows * job.units / WORKER_UNITS, 1, workers);
    job.prepared_units = tm_ceil_div(job.all_rows * job.units, job.preparers * TASKS_PER_WORKER);
    // Whole rows where there are enough, since only those can be copied.
    if (job.prepared_units > job.units)
        job.prepared_units = job.prepared_units / job.units * job.units;

    job.x_bytes = tm_mul(job.all_rows * job.units, kernel->format->unit_bytes);
    job.totals_bytes = job.task_columns * job.task_rows * (int64_t)sizeof(float);
    job.scratch_bytes =
        job.totals_bytes + job.task_columns / kernel->columns * kernel->unpacked_bytes;
    return job;
}

int64_t tm_job_workspace(const tm_job *job) {
    return tm_add(job->x_bytes, (job->workers + job->preparers) * (int64_t)sizeof(tm_task_range) +
                                    job->workers * job->scratch_bytes);
}

void tm_job_place(tm_job *job, void *workspace) {
    job->x = workspace;
    job->ranges = (tm_task_range *)(job->x + job->x_bytes);
    job->scratch = (char *)(job->ranges + job->workers + job->preparers);
    tm_tasks_split(job->ranges, job->workers, tm_job_tasks(job));
    tm_tasks_split(job->ranges + job->workers, job->preparers,
                   tm_ceil_div(job->all_rows * job->units, job->prepared_units));
}

tm_task tm_job_task(const tm_job *job, int64_t index) {
    int64_t part = index / job->row_parts, first = 0, width = job->column_parts;
    if (job->slices > 1) {
        const int64_t slice = ((part / job->groups + 1) * job->slices - 1) / job->column_parts;
        first = job->column_parts * slice / job->slices;
        width = job->column_parts * (slice + 1) / job->slices - first;
        part -= first * job->groups;
    }
    tm_task task = {.group = tm_job_group(job, part / width),
                    .first_column = (first + part % width) * job->task_columns,
                    .first_row = index % job->row_parts * job->task_rows};
    task.columns = tm_min(job->task_columns, job->product->n - task.first_column);
    task.panels = tm_ceil_div(task.columns, job->kernel->columns);
    task.rows = tm_min(job->task_rows, task.group.rows - task.first_row);
    return task;
}

bool tm_job_next_weights(const tm_job *job, int64_t index, tm_task *next) {
    *next = tm_job_task(job, index + 1);
    return next->first_row == 0;
}

void tm_job_panel(const tm_job *job, int64_t matrix, int64_t column, tm_panel_rows *panel) {
    const tunemul_product *product = job->product;
    const uint8_t *first = tm_product_w(product, matrix, column);
    panel->type = job->type;
    panel->ahead = 0;
    panel->row_stride = product->w_strides.row;
    panel->directly = tm_cpu_prefetches_directly();
    panel->block_stride = product->w_strides.element;
    for (int64_t i = 0; i < job->kernel->columns; i++)
        panel->rows[i] = first + tm_min(i, product->n - 1 - column) * product->w_strides.row;
}

static tm_route route_at(const tm_job *job, int64_t index) {
    if (job->routing) return job->routing->routes[index];
    const int64_t matrix = index / job->most_rows, row = index % job->most_rows;
    return (tm_route){tm_product_x(job->product, matrix, row), matrix, row};
}

static void prepare_unit(const tm_job *job, const char *x, int64_t unit, void *prepared) {
    const int64_t stride = job->product->x_strides.element, count = tm_job_unit_values(job, unit);
    float gathered[TM_UNIT];
    const float *values = (const float *)(x + unit * TM_UNIT * stride);
    if (stride != sizeof(float)) {
        tm_gather(values, stride, sizeof(float), count, gathered);
        values = gathered;
    }
    job->kernel->format->prepare(values, count, prepared);
}

// Prepares units `index` to `end`, counting row by row. `done` is the last row that this worker
// prepared whole, which the next may copy.
static void prepare_units(const tm_job *job, int64_t index, int64_t end, tm_route *done) {
    while (index < end) {
        const tm_route route = route_at(job, index / job->units);
        const tm_group group = tm_job_group(job, route.group),
                       twin = tm_job_group(job, done->group);
        const int64_t first_unit = index % job->units;
        const int64_t end_unit = tm_min(job->units, first_unit + end - index);
        for (int64_t unit = first_unit; unit < end_unit; unit++, index++) {
            char *prepared = tm_job_prepared(job, &group, unit, route.row);
            if (route.x != done->x) prepare_unit(job, route.x, unit, prepared);
            else
                memcpy(prepared, tm_job_prepared(job, &twin, unit, done->row),
                       (size_t)job->kernel->format->unit_bytes);
        }
        if (first_unit == 0 && end_unit == job->units) *done = route;
    }
}

void tm_job_prepare(void *argument, int worker, int workers) {
    const tm_job *job = argument;
    tm_task_cursor cursor = {
        .ranges = job->ranges + job->workers, .workers = workers, .worker = worker};
    tm_route done = {0};
    for (int64_t task; tm_tasks_take(&cursor, &task);)
        prepare_units(job, task * job->prepared_units,
                      tm_min(job->all_rows * job->units, (task + 1) * job->prepared_units), &done);
}
