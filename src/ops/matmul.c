// Cutting a matmul into tasks. K is never cut, so any number of workers gives the same bits.
#include "ops/matmul.h"

#include "machine/system.h"

enum {
    MOST_TASK_ROWS = 516,  // a whole number of every tile's rows, and at least a usual prompt
    FEWEST_TASK_ROWS = 48, // with fewer, unpacking again costs more than uneven ends
    // Heuristic: a task has as many rows of X as the second-level cache holds, if they are of the
    // usual length. With fewer than these, unpacking the weights again would cost more.
    USUAL_ROW_BYTES = 3 << 10,
    FEWEST_CACHED_ROWS = 174,
    MOST_HELD_BYTES = 1 << 19,
    EXPERT_OVERHEAD_ROWS = 12, // Heuristic: reading and unpacking an expert costs so many rows
};

static void cut(tm_matmul *matmul, int64_t columns, int64_t row_parts) {
    matmul->task_columns = columns;
    matmul->task_rows = tm_ceil_div(matmul->rows, row_parts);
    if (row_parts > 1)
        matmul->task_rows = tm_round_up(matmul->task_rows, matmul->blockings[0].kernel->rows);
    matmul->column_parts = tm_ceil_div(matmul->product.n, matmul->task_columns);
    matmul->row_parts = tm_ceil_div(matmul->rows, matmul->task_rows);
}

// For experts this is only a guess until they are routed.
static int64_t task_count(const tm_matmul *matmul) {
    const tunemul_product *product = &matmul->product;
    const int64_t matrices = matmul->experts
                                 ? tm_min(product->w_batches[0], product->m * product->batches[0])
                                 : tm_product_matrices(product);
    return matrices * matmul->column_parts * matmul->row_parts;
}

static void narrow(tm_matmul *matmul, int64_t wanted, int64_t fewest_columns, int64_t row_parts) {
    while (task_count(matmul) < wanted && matmul->task_columns > fewest_columns)
        cut(matmul, matmul->task_columns / 2, row_parts);
}

// Narrower tasks read X more often, and shorter ones unpack the weights more often.
static void cut_for_workers(tm_matmul *matmul, int64_t panel, int64_t row_parts) {
    const tm_core *core = matmul->blockings[0].core;
    const int64_t wanted = matmul->workers > 1 ? matmul->workers * core->tasks_per_worker : 1;
    narrow(matmul, wanted, tm_max(panel, core->grid_columns), row_parts);
    while (!matmul->experts && task_count(matmul) < wanted &&
           matmul->task_rows / 2 >= FEWEST_TASK_ROWS)
        cut(matmul, matmul->task_columns, row_parts *= 2);
    narrow(matmul, wanted, panel, row_parts);
    // Even the shortest cost less than an idle worker.
    while (!matmul->experts && task_count(matmul) < matmul->workers &&
           matmul->task_rows > matmul->blockings[0].kernel->rows)
        cut(matmul, matmul->task_columns, ++row_parts);
}

static int64_t most_task_rows(const tm_core *core, int64_t held_row_bytes) {
    const int64_t cached_rows = core->task_rows
                                    ? tm_min(core->task_rows, MOST_TASK_ROWS)
                                    : tm_clamp(tm_system_second_level_bytes() / USUAL_ROW_BYTES,
                                               FEWEST_CACHED_ROWS, MOST_TASK_ROWS);
    if (held_row_bytes == 0) return cached_rows;
    return tm_clamp(MOST_HELD_BYTES / held_row_bytes, FEWEST_TASK_ROWS, cached_rows);
}

void tm_matmul_plan(tm_matmul *matmul, int workers) {
    const tunemul_product *product = &matmul->product;
    matmul->type = tm_type_find(product->type);
    matmul->units = tm_ceil_div(product->k, TM_UNIT);
    matmul->rows = matmul->experts ? tm_min(TM_MOST_GROUP_ROWS, product->m * product->batches[0])
                                   : tm_product_rows(product);
    matmul->workers = workers;
    int64_t columns = 1, panel = 0, held_row_bytes = 0, unpacked_bytes = 0;
    for (int i = 0; i < TM_MOST_BLOCKINGS && (i == 0 || matmul->blockings[i].kernel); i++) {
        const tm_blocking *each = &matmul->blockings[i];
        const tm_kernel *kernel = each->kernel;
        columns = tm_max(columns, tm_blocking_columns(each));
        panel = tm_max(panel, kernel->columns);
        const int64_t unpacked = tm_min(tm_blocking_columns(each), tm_unpacked_columns(kernel));
        unpacked_bytes =
            tm_max(unpacked_bytes, unpacked / kernel->columns * kernel->unpacked_bytes);
        if (matmul->experts || kernel->format != matmul->x_format)
            held_row_bytes = tm_max(held_row_bytes, matmul->units * kernel->format->unit_bytes);
    }
    const int64_t most_rows = most_task_rows(matmul->blockings[0].core, held_row_bytes);
    const int64_t row_parts = matmul->experts ? 1 : tm_ceil_div(matmul->rows, most_rows);
    cut(matmul, columns, row_parts);
    cut_for_workers(matmul, panel, row_parts);

    matmul->totals_bytes = matmul->task_columns * matmul->task_rows * (int64_t)sizeof(float);
    matmul->scratch_bytes =
        tm_round_up((1 + matmul->is_gated) * matmul->totals_bytes + unpacked_bytes, TM_CACHE_LINE);
    if (matmul->norm.normalize)
        matmul->scratch_bytes = tm_max(
            matmul->scratch_bytes, tm_round_up(product->k * (int64_t)sizeof(float), TM_CACHE_LINE));
    matmul->held_bytes = tm_mul(matmul->task_rows, held_row_bytes);
}

static int64_t cost_before(const tm_routing *routing, int64_t group) {
    return group * EXPERT_OVERHEAD_ROWS +
           (group < routing->group_count ? routing->groups[group].first : routing->route_count);
}

// Popular experts cost more, so ranges of equal cost have unequal numbers of tasks.
static int64_t first_expert_task(const void *user, int worker) {
    const tm_matmul *matmul = user;
    const tm_routing *routing = matmul->routing;
    const int64_t parts = matmul->column_parts;
    const int64_t cost =
        cost_before(routing, routing->group_count) * parts * worker / matmul->workers;
    int64_t low = 0, high = routing->group_count;
    while (high - low > 1) {
        const int64_t middle = (low + high) / 2;
        *(cost_before(routing, middle) * parts <= cost ? &low : &high) = middle;
    }
    return low * parts + (cost - cost_before(routing, low) * parts) /
                             (routing->groups[low].rows + EXPERT_OVERHEAD_ROWS);
}

// Whether each worker takes the same slice of every group's columns. For experts that pays only in
// generation on several NUMA nodes, where it then finds them on the node that first read them.
static bool is_sliced(const tm_matmul *matmul, const tm_task_cursor *cursor) {
    if (!matmul->experts) return tm_product_matrices(&matmul->product) == 1;
    return cursor->nodes && matmul->routing->route_count <= 2 * matmul->routing->group_count;
}

tm_task_cursor tm_matmul_tasks(const tm_matmul *matmul, const tm_worker *worker) {
    if (!matmul->experts) return tm_worker_tasks(worker, matmul->workers, task_count(matmul));
    tm_task_cursor cursor = tm_worker_tasks(worker, matmul->workers,
                                            matmul->routing->group_count * matmul->column_parts);
    cursor.first_task = is_sliced(matmul, &cursor) ? NULL : first_expert_task;
    cursor.user = matmul;
    return cursor;
}

// Tasks go by slice of the columns, then group, then column. So a worker keeps one group's rows of
// X in its cache while it goes through its columns, and has the same columns in every group.
tm_task tm_matmul_task(const tm_matmul *matmul, const tm_task_cursor *cursor, int64_t index) {
    const int64_t parts = matmul->column_parts, groups = cursor->tasks / parts;
    const int64_t slices = is_sliced(matmul, cursor) ? tm_min(matmul->workers, parts) : 1;
    const int64_t slice = ((index / groups + 1) * slices - 1) / parts;
    const int64_t first = parts * slice / slices, width = parts * (slice + 1) / slices - first;
    const int64_t within = index - first * groups, group = within / width;
    tm_task task = {.group_index = group,
                    .first_column = (first + within % width) * matmul->task_columns};
    task.columns = tm_min(matmul->task_columns, matmul->product.n - task.first_column);
    if (matmul->experts) {
        task.group = matmul->routing->groups[group];
        return task;
    }
    const int64_t row = group % matmul->row_parts * matmul->task_rows;
    task.group =
        (tm_group){group / matmul->row_parts, row, tm_min(matmul->task_rows, matmul->rows - row)};
    task.group_index = group * (MOST_TASK_ROWS + 1) + matmul->task_rows;
    return task;
}
