#include "devices/gpu/slices.h"

#include "base/size.h"
#include "devices/gpu/rows.h"

// Streamed weights go in pieces small enough that little of the first and the last is unhidden, and
// large enough to hide the start of a transfer.
enum { STREAMED_BYTES = 4 << 20, WHOLE_TILES = 128, FEWEST_COLUMNS = 256, IN_FLIGHT = 2 };

// Multiply-adds in one launch: a slow GPU must end it before its watchdog fires.
static const int64_t most_gpu_work = INT64_C(1) << 31;

// A slice that is under way. Its buffers are free again once its outputs have arrived.
typedef struct flight {
    tm_gpu_buffer w, y;
    char *w_staging;
    float *y_staging;
    void *x_sent, *w_sent, *multiplied, *received; // events, each NULL if there is none
    int64_t matrix, first_row, rows, first_column, columns;
} flight;

typedef struct pipeline {
    tm_gpu *gpu;
    const tm_gpu_method *method;
    const tunemul_product *product;
    const tm_resident *resident; // NULL if the weights are streamed
    tm_slicing slicing;
    tm_queue uploads, downloads;
    flight flights[IN_FLIGHT];
    // A block of rows serves a slice or more, so by its buffer's next turn its last has landed.
    tm_gpu_buffer x[IN_FLIGHT];
    char *x_staging[IN_FLIGHT];
    int64_t slices, blocks; // started so far
} pipeline;

static const tm_resident *resident_on(const tm_gpu *gpu, const tunemul_product *product) {
    const tm_resident *resident = product->packed ? product->packed->resident : NULL;
    return resident && resident->gpu == gpu ? resident : NULL;
}

// Equal parts, of whole tiles where that many fit.
static int64_t part_size(int64_t total, int64_t most) {
    if (total <= most) return total;
    const int64_t step = most >= WHOLE_TILES ? WHOLE_TILES : 1;
    return tm_round_up(tm_ceil_div(total, tm_ceil_div(total, most / step * step)), step);
}

bool tm_plan_slices(const tm_gpu *gpu, const tm_gpu_method *method, const tunemul_product *product,
                    tm_slicing *slicing) {
    const int64_t unit = gpu->pool.unit, w_row = tm_gpu_w_row_bytes(product);
    const int64_t float_row = tm_mul(tm_gpu_padded_k(product), sizeof(float));
    if (float_row > unit) return false;
    const bool streamed = !resident_on(gpu, product);
    const int64_t outputs =
        gpu->is_cpu ? INT64_MAX : tm_max(1, most_gpu_work / tm_gpu_padded_k(product));
    // Columns give way first, since each block of rows reads all the weights again.
    const int64_t most_rows =
        tm_clamp(outputs / tm_clamp(product->n, 1, FEWEST_COLUMNS), 1, unit / float_row);
    const int64_t rows = part_size(tm_product_rows(product), most_rows);
    int64_t most = tm_min(unit / (int64_t)sizeof(float), outputs) / rows;
    if (method->expands_weights) most = tm_min(most, unit / float_row);
    // A slice as wide as X is long repays sending and rearranging X.
    if (streamed) most = tm_min(most, tm_min(tm_max(STREAMED_BYTES / w_row, rows), unit / w_row));
    const int64_t columns = part_size(product->n, most);

    *slicing = (tm_slicing){.rows = rows,
                            .columns = columns,
                            .x_bytes = rows * float_row,
                            .w_bytes = streamed ? columns * w_row : 0,
                            .y_bytes = rows * columns * (int64_t)sizeof(float)};
    const bool pinned = gpu->driver->pinned != NULL;
    if (pinned || !tm_gpu_x_is_dense(product))
        slicing->x_staging = tm_round_up(slicing->x_bytes, TM_CACHE_LINE);
    if (pinned || !tm_gpu_w_is_dense(product))
        slicing->w_staging = tm_round_up(slicing->w_bytes, TM_CACHE_LINE);
    slicing->y_staging = tm_round_up(slicing->y_bytes, TM_CACHE_LINE);
    slicing->staging_bytes =
        IN_FLIGHT * (slicing->x_staging + slicing->w_staging + slicing->y_staging);
    slicing->workspace_bytes = pinned ? 0 : slicing->staging_bytes;
    return true;
}

// Waits for each command, since only its own event tells whether it failed.
static tunemul_status settle(const pipeline *line, flight *flight, tunemul_status status) {
    const tm_gpu *gpu = line->gpu;
    void **events[] = {&flight->x_sent, &flight->w_sent, &flight->multiplied, &flight->received};
    for (size_t i = 0; i < TM_COUNT(events); i++) {
        if (!*events[i]) continue;
        if (status == TUNEMUL_OK) status = gpu->driver->wait(gpu->device, *events[i]);
        gpu->driver->drop(gpu->device, *events[i]);
        *events[i] = NULL;
    }
    return status;
}

static tunemul_status fetch_y(const pipeline *line, flight *flight) {
    const tm_gpu *gpu = line->gpu;
    if (line->downloads != TM_KERNELS)
        TM_TRY(gpu->driver->follow(gpu->device, line->downloads, flight->multiplied));
    return gpu->driver->download(gpu->device, line->downloads, flight->y_staging, flight->y.handle,
                                 flight->rows * flight->columns * (int64_t)sizeof(float),
                                 &flight->received);
}

// A download to pageable memory starts only now that the next slice is under way, since a driver
// may block on it.
static tunemul_status land(const pipeline *line, flight *flight) {
    if (!flight->multiplied) return TUNEMUL_OK;
    if (!flight->received) TM_TRY(fetch_y(line, flight));
    TM_TRY(settle(line, flight, TUNEMUL_OK));
    const int64_t stride = line->product->y_strides.element;
    for (int64_t row = 0; row < flight->rows; row++)
        tm_scatter_floats(flight->y_staging + row * flight->columns, flight->columns,
                          tm_product_y(line->product, flight->matrix, flight->first_row + row) +
                              flight->first_column * stride,
                          stride);
    return TUNEMUL_OK;
}

static tunemul_status send_x(pipeline *line, flight *flight, tm_gpu_slice *slice) {
    line->blocks += flight->first_column == 0;
    slice->x = line->x[line->blocks % IN_FLIGHT].handle;
    if (flight->first_column > 0) return TUNEMUL_OK;
    const void *rows = tm_gpu_x_rows(line->product, flight->matrix, flight->first_row, flight->rows,
                                     line->x_staging[line->blocks % IN_FLIGHT]);
    return line->gpu->driver->upload(line->gpu->device, line->uploads, slice->x, rows,
                                     flight->rows * slice->k * (int64_t)sizeof(float),
                                     &flight->x_sent);
}

static tunemul_status send_w(pipeline *line, flight *flight, tm_gpu_slice *slice) {
    if (line->resident) {
        const int64_t row = flight->matrix * line->product->n + flight->first_column;
        slice->w = line->resident->buffers[row / line->resident->buffer_rows].handle;
        slice->first_w_row = row % line->resident->buffer_rows;
        return TUNEMUL_OK;
    }
    slice->w = flight->w.handle;
    const void *rows = tm_gpu_w_rows(line->product, flight->matrix, flight->first_column,
                                     flight->columns, flight->w_staging);
    return line->gpu->driver->upload(line->gpu->device, line->uploads, slice->w, rows,
                                     flight->columns * tm_gpu_w_row_bytes(line->product),
                                     &flight->w_sent);
}

static tunemul_status launch(pipeline *line, flight *flight) {
    const tm_gpu_driver *driver = line->gpu->driver;
    void *device = line->gpu->device;
    tm_gpu_slice slice = {.type = tm_type_find(line->product->type),
                          .rows = flight->rows,
                          .columns = flight->columns,
                          .k = tm_gpu_padded_k(line->product),
                          .y = flight->y.handle};
    TM_TRY(send_x(line, flight, &slice));
    TM_TRY(send_w(line, flight, &slice));
    void *last_sent = flight->w_sent ? flight->w_sent : flight->x_sent;
    if (last_sent && line->uploads != TM_KERNELS)
        TM_TRY(driver->follow(device, TM_KERNELS, last_sent));
    TM_TRY(driver->multiply(device, line->method, &slice, &flight->multiplied));
    return driver->pinned ? fetch_y(line, flight) : TUNEMUL_OK;
}

// A slice ends where its resident buffer does.
static int64_t columns_from(const pipeline *line, int64_t matrix, int64_t first) {
    const int64_t columns = tm_min(line->slicing.columns, line->product->n - first);
    if (!line->resident) return columns;
    const int64_t buffer_rows = line->resident->buffer_rows;
    return tm_min(columns, buffer_rows - (matrix * line->product->n + first) % buffer_rows);
}

static tunemul_status run_block(pipeline *line, int64_t matrix, int64_t first_row) {
    for (int64_t first = 0; first < line->product->n;) {
        flight *flight = &line->flights[line->slices++ % IN_FLIGHT];
        TM_TRY(land(line, flight));
        flight->matrix = matrix;
        flight->first_row = first_row;
        flight->rows = tm_min(line->slicing.rows, tm_product_rows(line->product) - first_row);
        flight->first_column = first;
        flight->columns = columns_from(line, matrix, first);
        TM_TRY(launch(line, flight));
        first += flight->columns;
    }
    return TUNEMUL_OK;
}

static tunemul_status run_all(pipeline *line) {
    // All before the first slice: later, the pool holds buffers that kernels may still be using.
    tm_gpu_pool *pool = &line->gpu->pool;
    for (int i = 0; i < IN_FLIGHT; i++) {
        TM_TRY(tm_gpu_borrow(pool, line->slicing.x_bytes, &line->x[i]));
        TM_TRY(tm_gpu_borrow(pool, line->slicing.y_bytes, &line->flights[i].y));
        if (!line->resident)
            TM_TRY(tm_gpu_borrow(pool, line->slicing.w_bytes, &line->flights[i].w));
    }
    for (int64_t matrix = 0; matrix < tm_product_matrices(line->product); matrix++)
        for (int64_t row = 0; row < tm_product_rows(line->product); row += line->slicing.rows)
            TM_TRY(run_block(line, matrix, row));
    for (int64_t i = 0; i < IN_FLIGHT; i++)
        TM_TRY(land(line, &line->flights[(line->slices + i) % IN_FLIGHT]));
    return TUNEMUL_OK;
}

tunemul_status tm_run_slices(tm_gpu *gpu, const tm_gpu_method *method,
                             const tunemul_product *product, void *workspace) {
    pipeline line = {
        .gpu = gpu, .method = method, .product = product, .resident = resident_on(gpu, product)};
    const tm_slicing *slicing = &line.slicing;
    if (!tm_plan_slices(gpu, method, product, &line.slicing))
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "a row is too long for the device");
    // A lone slice has nothing to overlap with, and would only pay for crossing queues.
    const bool alone = tm_product_matrices(product) == 1 && slicing->columns == product->n &&
                       slicing->rows == tm_product_rows(product);
    line.uploads = alone ? TM_KERNELS : TM_UPLOADS;
    line.downloads = alone ? TM_KERNELS : TM_DOWNLOADS;
    if (gpu->driver->pinned)
        TM_TRY(gpu->driver->pinned(gpu->device, slicing->staging_bytes, &workspace));
    for (int i = 0; i < IN_FLIGHT; i++) {
        char *own = (char *)workspace + i * (slicing->staging_bytes / IN_FLIGHT);
        line.x_staging[i] = slicing->x_staging ? own : NULL;
        line.flights[i].w_staging = slicing->w_staging ? own + slicing->x_staging : NULL;
        line.flights[i].y_staging = (float *)(own + slicing->x_staging + slicing->w_staging);
    }

    const tunemul_status status = run_all(&line);
    if (status != TUNEMUL_OK) gpu->driver->drain(gpu->device);
    for (int i = 0; i < IN_FLIGHT; i++) {
        settle(&line, &line.flights[i], status);
        tm_gpu_return(&gpu->pool, &line.x[i]);
        tm_gpu_return(&gpu->pool, &line.flights[i].w);
        tm_gpu_return(&gpu->pool, &line.flights[i].y);
    }
    return status;
}
