// Running a matmul's tasks: gets their rows of X ready, and feeds the kernel panel by panel.
#include "ops/matmul.h"

// Some rows of one weight matrix, which a kernel takes at once.
typedef struct piece {
    const uint8_t *w; // NULL for none
    int64_t first_column, columns;
    bool is_gate;
} piece;

// Some of a piece's panels, whose one unit is unpacked and then meets every row of X.
typedef struct block {
    int64_t unit, column, columns; // the second counts from the piece's first
} block;

// A task, with its kernel and its rows of X in that kernel's format.
typedef struct running_task {
    const tm_matmul *matmul;
    tm_task task;
    const tm_kernel *kernel;
    const char *x;
    int64_t x_unit_stride;
    float *totals, *gate_totals;
    char *unpacked;
} running_task;

// Walks through the next piece's weights, so that memory works while the tiles compute.
typedef struct prefetcher {
    const uint8_t *row;
    int64_t offset, row_bytes, row_stride, rows;
    int64_t step; // bytes for each tile
    tm_upcoming upcoming;
} prefetcher;

static prefetcher start_prefetch(const running_task *running, int64_t panels, piece next) {
    const tm_matmul *matmul = running->matmul;
    const tunemul_product *product = &matmul->product;
    const tm_kernel *kernel = running->kernel;
    prefetcher ahead = {.row = next.w,
                        .upcoming.directly = matmul->blockings[0].core->prefetch_level == 1};
    if (!next.w) return ahead;
    if (product->packed) {
        ahead.row_stride = ahead.row_bytes = matmul->units * kernel->unpacked_bytes;
        ahead.rows = tm_ceil_div(next.columns, kernel->columns);
    } else if (product->w_strides.element == matmul->type->block_bytes) {
        ahead.row_bytes = tm_row_bytes(matmul->type, product->k);
        ahead.row_stride = product->w_strides.row;
        ahead.rows = next.columns;
    }
    if (ahead.row_stride == ahead.row_bytes) {
        ahead.row_bytes *= ahead.rows;
        ahead.rows = 1;
    }
    const int64_t tiles =
        matmul->units * panels * tm_ceil_div(running->task.group.rows, kernel->rows);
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

// In X or Y, by their strides.
static inline int64_t row_offset(const tm_matmul *matmul, const tunemul_strides *strides,
                                 const tm_group *group, int64_t row) {
    if (!matmul->experts)
        return tm_product_row_offset(&matmul->product, strides, group->matrix, group->first + row);
    const tm_route route = matmul->routing->routes[group->first + row];
    return route.token * strides->batch[0] + route.slot * strides->row;
}

static inline char *output_at(const tm_matmul *matmul, const tm_group *group, int64_t row,
                              int64_t column) {
    const tunemul_strides *strides = &matmul->product.y_strides;
    return (char *)matmul->product.y +
           (row_offset(matmul, strides, group, row) + column * strides->element);
}

// A piece of each row of Y is too short for the hardware to prefetch.
static void prefetch_outputs(const running_task *running, piece own, block block, int64_t row,
                             int64_t end) {
    const int64_t bytes = block.columns * (int64_t)sizeof(float);
    for (; row < end; row++) {
        const char *y =
            output_at(running->matmul, &running->task.group, row, own.first_column + block.column);
        for (int64_t at = 0; at < bytes; at += TM_CACHE_LINE) __builtin_prefetch(y + at, 1, 2);
    }
}

static void add_bias(float *restrict totals, const float *restrict bias, int64_t rows,
                     int64_t width, int64_t count) {
    for (int64_t row = 0; row < rows; row++) {
#pragma omp simd
        for (int64_t i = 0; i < count; i++) totals[row * width + i] += bias[i];
    }
}

static void activate(const running_task *running, piece own, block block, int64_t row,
                     int64_t end) {
    const tm_gating *gating = &running->matmul->gating;
    const tm_group *group = &running->task.group;
    const int64_t width = running->kernel->columns;
    struct tm_row_shape parameters = gating->parameters;
    parameters.length = (end - row) * width;
    for (int64_t column = block.column; column < block.column + block.columns; column += width) {
        const int64_t at = column * group->rows + row * width;
        const int64_t bias = group->matrix * running->matmul->product.n + own.first_column + column;
        const int64_t count = tm_min(width, own.columns - column);
        float *gate = running->gate_totals + at, *up = running->totals + at;
        if (gating->gate_bias) add_bias(gate, gating->gate_bias + bias, end - row, width, count);
        if (gating->bias) add_bias(up, gating->bias + bias, end - row, width, count);
        gating->activation(&parameters, (char *const[]){(char *)up, (char *)gate, (char *)up});
    }
}

static void store_totals(const running_task *running, piece own, block block, int64_t row,
                         int64_t end) {
    const tm_matmul *matmul = running->matmul;
    const tm_group *group = &running->task.group;
    const int64_t stride = matmul->product.y_strides.element, width = running->kernel->columns;
    if (matmul->is_gated) activate(running, own, block, row, end);
    for (; row < end; row++) {
        char *y = output_at(matmul, group, row, own.first_column);
        for (int64_t column = block.column; column < block.column + block.columns;
             column += TM_PANEL) {
            const int64_t across = column & (width - 1);
            const float *from =
                running->totals + (column - across) * group->rows + row * width + across;
            const int64_t count = tm_min(TM_PANEL, own.columns - column);
            if (count == TM_PANEL && stride == sizeof(float)) // inlined, unlike the general case
                memcpy(y + column * stride, from, TM_PANEL * sizeof(float));
            else tm_scatter_floats(from, count, y + column * stride, stride);
        }
    }
}

void tm_matmul_panel(const tm_matmul *matmul, const tm_kernel *kernel, const uint8_t *first,
                     int64_t rows, tm_panel_rows *panel) {
    const tunemul_strides *strides = &matmul->product.w_strides;
    panel->type = matmul->type;
    panel->ahead = 0;
    panel->row_stride = strides->row;
    panel->bytes_after = 0;
    panel->core = matmul->blockings[0].core;
    panel->block_stride = strides->element;
    panel->rows[0] = first;
    for (int64_t i = 1; i < kernel->columns; i++)
        panel->rows[i] = first + tm_min(i, rows - 1) * strides->row;
}

static void find_panel(const running_task *running, piece own, int64_t column,
                       tm_panel_rows *panel) {
    tm_matmul_panel(running->matmul, running->kernel,
                    own.w + column * running->matmul->product.w_strides.row, own.columns - column,
                    panel);
}

static block block_after(const running_task *running, piece own, block last) {
    const bool ends_unit = last.column + last.columns == own.columns;
    const int64_t column = ends_unit ? 0 : last.column + last.columns;
    return (block){last.unit + ends_unit, column,
                   tm_min(tm_unpacked_columns(running->kernel), own.columns - column)};
}

static void unpack_block(const running_task *running, piece own, block block,
                         const tm_panel_rows *panels, const char **unpacked) {
    const tm_matmul *matmul = running->matmul;
    const tm_kernel *kernel = running->kernel;
    for (int64_t i = 0; i * kernel->columns < block.columns; i++) {
        const int64_t panel = block.column / kernel->columns + i;
        if (matmul->product.packed) {
            unpacked[i] =
                (const char *)own.w + (panel * matmul->units + block.unit) * kernel->unpacked_bytes;
            continue;
        }
        char *room = running->unpacked + i * kernel->unpacked_bytes;
        kernel->unpack(&panels[panel], block.unit * TM_UNIT,
                       tm_matmul_unit_values(matmul, block.unit), room);
        unpacked[i] = room;
    }
}

// Asks for so many of the block's rows of W, from `row` on.
static void prefetch_block(const running_task *running, piece own, block block, int64_t row,
                           int64_t count) {
    const tm_matmul *matmul = running->matmul;
    if (!own.w || matmul->product.packed) return;
    const int64_t bytes = tm_row_bytes(matmul->type, TM_UNIT);
    for (const int64_t end = tm_min(row + count, block.columns); row < end; row++) {
        const uint8_t *first =
            own.w + (block.column + row) * matmul->product.w_strides.row + block.unit * bytes;
        for (int64_t at = 0; at < bytes + TM_CACHE_LINE; at += TM_CACHE_LINE)
            __builtin_prefetch(first + at, 0, 2);
    }
}

// A piece of one block's width prefetches all of the next piece. A wider one would crowd X and the
// totals out of the second-level cache, so it keeps only a block ahead, and a unit ahead in X.
static void run_tiles(const running_task *running, piece own, piece next) {
    const tm_matmul *matmul = running->matmul;
    const tm_kernel *kernel = running->kernel;
    const int64_t all_rows = running->task.group.rows, row_bytes = kernel->format->unit_bytes;
    const int64_t panel_count = tm_ceil_div(own.columns, kernel->columns);
    const int64_t tiles = tm_ceil_div(all_rows, kernel->rows);
    const bool is_broad = own.columns > tm_unpacked_columns(kernel);
    const int64_t x_share = is_broad ? tm_ceil_div(kernel->rows * row_bytes, panel_count) : 0;
    const int64_t w_share = tm_ceil_div(tm_unpacked_columns(kernel), tiles);
    prefetcher ahead = start_prefetch(running, panel_count, is_broad ? (piece){0} : next);
    float *totals = own.is_gate ? running->gate_totals : running->totals;
    tm_panel_rows panels[TM_MOST_PANELS];
    for (int64_t panel = 0; panel < panel_count && !matmul->product.packed; panel++)
        find_panel(running, own, panel * kernel->columns, &panels[panel]);

    ahead.upcoming.x_bytes = x_share;
    block now = block_after(running, own, (block){0}), then;
    for (; now.unit < matmul->units; now = then) {
        then = block_after(running, own, now);
        const bool is_last = then.unit == matmul->units;
        const char *unpacked[TM_MOST_PANELS];
        unpack_block(running, own, now, panels, unpacked);
        const int64_t count = tm_matmul_unit_values(matmul, now.unit);
        const int64_t panels_now = tm_ceil_div(now.columns, kernel->columns);
        const char *x = running->x + now.unit * running->x_unit_stride;
        float *own_totals = totals + now.column * all_rows;
        if (now.unit == 0)
            memset(own_totals, 0,
                   (size_t)(panels_now * all_rows * kernel->columns) * sizeof(float));
        ahead.upcoming.x =
            (now.unit + 1 < matmul->units ? x + running->x_unit_stride : running->x) +
            now.column / kernel->columns * tiles * x_share;
        // Rows are stored as they end, so that their lines of Y arrive while the tiles compute.
        const bool stores = now.unit == matmul->units - 1 && !own.is_gate;
        for (int64_t row = 0, tile = 0; row < all_rows; row += kernel->rows, tile++) {
            const int rows = (int)tm_min(kernel->rows, all_rows - row);
            if (stores) prefetch_outputs(running, own, now, row, row + rows);
            if (is_broad)
                prefetch_block(running, is_last ? next : own,
                               is_last ? (block){0, 0, tm_min(next.columns, w_share * tiles)}
                                       : then,
                               tile * w_share, w_share);
            for (int64_t panel = 0; panel < panels_now; panel++) {
                kernel->tile(unpacked[panel], x + row * row_bytes, count, rows,
                             own_totals + (panel * all_rows + row) * kernel->columns,
                             next_upcoming(&ahead));
                ahead.upcoming.x += x_share;
            }
            if (stores) store_totals(running, own, now, row, row + rows);
        }
    }
}

static void run_dots(const running_task *running, piece own, piece next) {
    const tunemul_product *product = &running->matmul->product;
    const tm_kernel *kernel = running->kernel;
    const int64_t rows = running->task.group.rows, row_stride = product->w_strides.row;
    const bool is_one_piece = row_stride == tm_row_bytes(running->matmul->type, product->k);
    float *totals = own.is_gate ? running->gate_totals : running->totals;
    for (int64_t column = 0; column < own.columns; column += kernel->columns) {
        tm_panel_rows w;
        find_panel(running, own, column, &w);
        if (is_one_piece)
            w.bytes_after =
                tm_max(0, product->n - own.first_column - column - kernel->columns) * row_stride;
        if (column + kernel->columns < own.columns) w.ahead = kernel->columns * row_stride;
        else if (next.w) w.ahead = (int64_t)((uintptr_t)next.w - (uintptr_t)w.rows[0]);
        for (int64_t row = 0; row < rows; row += kernel->rows)
            kernel->dot(&w, product->k, running->x + row * kernel->format->unit_bytes,
                        running->x_unit_stride, (int)tm_min(kernel->rows, rows - row),
                        totals + column * rows + row * kernel->columns);
    }
    if (!own.is_gate) store_totals(running, own, (block){0, 0, own.columns}, 0, rows);
}

void tm_quantize_row(const tm_format *format, const char *x, int64_t stride, int64_t count,
                     char *units, int64_t unit_stride) {
    for (int64_t first = 0; first < count; first += TM_UNIT) {
        float gathered[TM_UNIT];
        const int64_t own = tm_min(TM_UNIT, count - first);
        const float *values = (const float *)(x + first * stride);
        if (stride != sizeof(float)) {
            tm_gather(values, stride, sizeof(float), own, gathered);
            values = gathered;
        }
        format->prepare(values, own, units + first / TM_UNIT * unit_stride);
    }
}

static const char *row_of_x(const tm_matmul *matmul, const tm_group *group, int64_t row,
                            char *room) {
    char *x =
        (char *)matmul->product.x + row_offset(matmul, &matmul->product.x_strides, group, row);
    const tm_norm_of_x *norm = &matmul->norm;
    if (!norm->normalize) return x;
    norm->normalize(&norm->parameters, (char *const[]){room, x});
    norm->multiply(&norm->parameters, (char *const[]){room, room, (char *)norm->factors});
    return room;
}

static void hold_rows(const tm_matmul *matmul, const tm_group *group, const tm_format *format,
                      char *held, char *scratch) {
    const tunemul_product *product = &matmul->product;
    const int64_t bytes = format->unit_bytes;
    if (format != matmul->x_format) {
        for (int64_t row = 0; row < group->rows; row++)
            tm_quantize_row(format, row_of_x(matmul, group, row, scratch),
                            product->x_strides.element, product->k, held + row * bytes,
                            group->rows * bytes);
        return;
    }
    const tm_route *routes = matmul->routing->routes + group->first;
    for (int64_t unit = 0; unit < matmul->units; unit++)
        for (int64_t row = 0; row < group->rows; row++, held += bytes)
            memcpy(held, matmul->x + (unit * product->batches[0] + routes[row].token) * bytes,
                   (size_t)bytes);
}

static void find_rows(running_task *running, tm_held *held) {
    const tm_matmul *matmul = running->matmul;
    const tm_group *group = &running->task.group;
    const tm_format *format = running->kernel->format;
    // One token's experts all read the same row.
    const bool is_one_row = matmul->experts && matmul->product.batches[0] == 1 &&
                            matmul->product.x_strides.row == 0 && group->rows == 1;
    const int64_t index = is_one_row ? -1 : running->task.group_index;
    if (!matmul->experts && format == matmul->x_format) {
        running->x_unit_stride = matmul->rows * format->unit_bytes;
        running->x = matmul->x + group->matrix * matmul->units * running->x_unit_stride +
                     group->first * format->unit_bytes;
        return;
    }
    if (held->format != format || held->source != matmul->x_source || held->group != index) {
        hold_rows(matmul, group, format, held->data, (char *)running->totals);
        *held = (tm_held){held->data, format, matmul->x_source, index};
    }
    running->x = held->data;
    running->x_unit_stride = group->rows * format->unit_bytes;
}

static const tm_blocking *blocking_for(const tm_matmul *matmul, const tm_task *task) {
    int i = 0;
    while (matmul->experts && task->group.rows > matmul->up_to[i]) i++;
    return &matmul->blockings[i];
}

// The task's piece that starts at `column`, if it has one.
static piece piece_at(const tm_matmul *matmul, const tm_task *task, int64_t column, bool is_gate) {
    const tunemul_product *product = &matmul->product;
    const int64_t left = task->first_column + task->columns - column, matrix = task->group.matrix;
    if (left <= 0 || matrix == TM_NO_EXPERT) return (piece){0};
    const int64_t offset = product->packed ? tm_matmul_packed_offset(matmul, matrix, column)
                                           : tm_product_w_offset(product, matrix, column);
    return (piece){(const uint8_t *)(is_gate ? matmul->gating.w : product->w) + offset, column,
                   tm_min(left, tm_blocking_columns(blocking_for(matmul, task))), is_gate};
}

static piece first_piece(const tm_matmul *matmul, const tm_task *task) {
    return piece_at(matmul, task, task->first_column, matmul->is_gated);
}

static void run_task(running_task *running, piece following) {
    const tm_matmul *matmul = running->matmul;
    for (piece own = first_piece(matmul, &running->task), next; own.w; own = next) {
        next = own.is_gate ? piece_at(matmul, &running->task, own.first_column, false)
                           : piece_at(matmul, &running->task, own.first_column + own.columns,
                                      matmul->is_gated);
        (running->kernel->dot ? run_dots : run_tiles)(running, own, next.w ? next : following);
    }
}

static void store_zeros(const tm_matmul *matmul, const tm_task *task) {
    for (int64_t row = 0; row < task->group.rows; row++)
        memset(output_at(matmul, &task->group, row, task->first_column), 0,
               (size_t)task->columns * sizeof(float));
}

void tm_matmul_run(const void *state, const tm_worker *worker) {
    const tm_matmul *matmul = state;
    running_task running = {.matmul = matmul,
                            .totals = (float *)worker->scratch,
                            .gate_totals = (float *)(worker->scratch + matmul->totals_bytes),
                            .unpacked =
                                worker->scratch + (1 + matmul->is_gated) * matmul->totals_bytes};
    const tm_kernel *entered = NULL; // a matmul's blockings have at most one that needs it
    tm_thread_state displaced;
    tm_task_cursor cursor = tm_matmul_tasks(matmul, worker);
    for (int64_t index; tm_tasks_take(&cursor, &index);) {
        running.task = tm_matmul_task(matmul, &cursor, index);
        if (running.task.group.matrix == TM_NO_EXPERT) {
            store_zeros(matmul, &running.task);
            continue;
        }
        piece following = {0};
        if (tm_tasks_continue(&cursor)) {
            const tm_task next = tm_matmul_task(matmul, &cursor, index + 1);
            if (next.first_column != running.task.first_column ||
                next.group.matrix != running.task.group.matrix)
                following = first_piece(matmul, &next);
        }
        running.kernel = blocking_for(matmul, &running.task)->kernel;
        find_rows(&running, worker->held);
        if (!entered && running.kernel->enter) (entered = running.kernel)->enter(&displaced);
        run_task(&running, following);
    }
    if (entered) entered->leave(&displaced);
}

void tm_matmul_prefetch(const void *state, const tm_worker *worker) {
    enum { MOST_BYTES = 24 << 10 }; // about what memory delivers during a short phase
    const tm_matmul *matmul = state;
    if (matmul->experts) return; // they have not been chosen yet
    tm_task_cursor cursor = tm_matmul_tasks(matmul, worker);
    if (!tm_tasks_visit(&cursor) || cursor.size == 0) return;
    const tm_task task = tm_matmul_task(matmul, &cursor, cursor.first);
    const piece first = first_piece(matmul, &task);
    const int64_t bytes = tm_min(MOST_BYTES, first.columns * matmul->product.w_strides.row);
    for (int64_t at = 0; at < bytes; at += TM_CACHE_LINE) __builtin_prefetch(first.w + at, 0, 2);
}
