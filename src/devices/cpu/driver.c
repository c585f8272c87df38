#include "devices/cpu/driver.h"

enum {
    WORKER_MULTIPLIES = 1 << 16, // less work than this does not pay for waking a worker
    WORKER_UNITS = 64,           // nor do fewer activations to quantize
    TASK_UNITS = 16,
};

// The workspace holds the quantized X, then each phase's task ranges, then each worker's scratch.
typedef struct call {
    tm_matmul matmul;
    int quantizers;
    int64_t all_units, x_bytes;
    tm_task_range *ranges;
    char *scratch;
} call;

static call plan(const tm_blocking *blocking, const tunemul_product *product, int workers) {
    const tm_format *format = blocking->kernel->format;
    const int64_t rows = tm_product_matrices(product) * tm_product_rows(product);
    const int64_t multiplies = tm_mul(tm_mul(rows, product->n), product->k);
    call call = {.matmul = {.product = *product, .blockings = {*blocking}, .x_format = format}};
    tm_matmul_plan(&call.matmul, (int)tm_clamp(multiplies / WORKER_MULTIPLIES, 1, workers));
    call.matmul.workers =
        (int)tm_min(call.matmul.workers, tm_matmul_tasks(&call.matmul, &(tm_worker){0}).tasks);
    call.all_units = rows * call.matmul.units;
    call.quantizers = (int)tm_clamp(call.all_units / WORKER_UNITS, 1, workers);
    call.x_bytes = tm_mul(call.all_units, format->unit_bytes);
    return call;
}

static int64_t scratch_stride(const call *call) {
    return call->matmul.scratch_bytes + TM_WORKER_GAP;
}

static int64_t range_bytes(const call *call) {
    return (call->matmul.workers + call->quantizers) * (int64_t)sizeof(tm_task_range);
}

// Units `index` to `end`, counting row by row.
static void quantize_units(const tm_matmul *matmul, int64_t index, int64_t end) {
    const tunemul_product *product = &matmul->product;
    const int64_t bytes = matmul->x_format->unit_bytes, stride = product->x_strides.element;
    for (int64_t units; index < end; index += units) {
        const int64_t unit = index % matmul->units, row = index / matmul->units % matmul->rows;
        const int64_t matrix = index / matmul->units / matmul->rows;
        units = tm_min(matmul->units - unit, end - index);
        tm_quantize_row(matmul->x_format,
                        tm_product_x(product, matrix, row) + unit * TM_UNIT * stride, stride,
                        tm_min(units * TM_UNIT, product->k - unit * TM_UNIT),
                        matmul->x + ((matrix * matmul->units + unit) * matmul->rows + row) * bytes,
                        matmul->rows * bytes);
    }
}

static void quantize(void *argument, int index, int workers) {
    const call *call = argument;
    const tm_worker worker = {.index = index, .ranges = call->ranges + call->matmul.workers};
    tm_task_cursor cursor =
        tm_worker_tasks(&worker, workers, tm_ceil_div(call->all_units, TASK_UNITS));
    for (int64_t task; tm_tasks_take(&cursor, &task);)
        quantize_units(&call->matmul, task * TASK_UNITS,
                       tm_min(call->all_units, (task + 1) * TASK_UNITS));
}

static void multiply(void *argument, int index, int workers) {
    (void)workers;
    const call *call = argument;
    tm_matmul_run(&call->matmul,
                  &(tm_worker){.index = index,
                               .ranges = call->ranges,
                               .scratch = call->scratch + index * scratch_stride(call)});
}

bool tm_cpu_accepts(void *user, const tunemul_product *product, int workers,
                    size_t *workspace_bytes) {
    const call call = plan(user, product, workers);
    if (!product->packed && !call.matmul.blockings[0].kernel->strided &&
        product->w_strides.element != call.matmul.type->block_bytes)
        return false;
    *workspace_bytes = (size_t)tm_add(call.x_bytes, range_bytes(&call) + call.matmul.workers *
                                                                             scratch_stride(&call));
    return true;
}

tunemul_status tm_cpu_run(void *user, const tunemul_product *product, int workers, void *workspace,
                          tunemul_run *run) {
    call call = plan(user, product, workers);
    call.matmul.x = workspace;
    call.ranges = memset(call.matmul.x + call.x_bytes, 0, (size_t)range_bytes(&call));
    call.scratch = (char *)call.ranges + range_bytes(&call);
    tm_run_stage_on(run, TUNEMUL_PREPARE, call.quantizers, quantize, &call);
    tm_run_stage_on(run, TUNEMUL_COMPUTE, call.matmul.workers, multiply, &call);
    return TUNEMUL_OK;
}

int64_t tm_cpu_packed_bytes(void *user, const tunemul_product *product) {
    const call call = plan(user, product, 1);
    return tm_matmul_packed_offset(&call.matmul, tm_product_matrices(product), 0);
}

void tm_cpu_pack(void *user, const tunemul_product *product, void *packed) {
    const tm_matmul matmul = plan(user, product, 1).matmul;
    const tm_kernel *kernel = matmul.blockings[0].kernel;
    for (int64_t matrix = 0; matrix < tm_product_matrices(product); matrix++) {
        for (int64_t column = 0; column < product->n; column += kernel->columns) {
            char *units = (char *)packed + tm_matmul_packed_offset(&matmul, matrix, column);
            tm_panel_rows panel;
            tm_matmul_panel(&matmul, kernel, tm_product_w(product, matrix, column),
                            product->n - column, &panel);
            for (int64_t unit = 0; unit < matmul.units; unit++)
                kernel->unpack(&panel, unit * TM_UNIT, tm_matmul_unit_values(&matmul, unit),
                               units + unit * kernel->unpacked_bytes);
        }
    }
}
