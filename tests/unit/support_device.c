#include "support_device.h"

#include <stdio.h>
#include <stdlib.h>

#include "support_system.h"

simulation simulated;

typedef struct buffer {
    int64_t bytes;
    char data[];
} buffer;

typedef struct event {
    tm_queue queue;
    size_t index;
} event;

typedef struct command {
    enum { COPY, MULTIPLY, FOLLOW } kind;
    void *to;
    const void *from;
    int64_t bytes;
    tm_gpu_slice slice;
    event awaited;
} command;

enum { QUEUE_LENGTH = 64 };

static struct {
    command commands[QUEUE_LENGTH]; // a ring
    size_t started, ended;
} queues[TM_QUEUES];

static tunemul_status count_call(void) {
    if (++simulated.calls < simulated.failing_call || simulated.failing_call == 0)
        return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_FAILED, "the simulated device is gone");
}

static void compute(const tm_gpu_slice *slice) {
    const buffer *w = slice->w, *x = slice->x;
    buffer *y = slice->y;
    const int64_t row_bytes = tm_row_bytes(slice->type, slice->k);
    REQUIRE(slice->k % TM_GPU_ROW_MULTIPLE == 0);
    REQUIRE((slice->first_w_row + slice->columns) * row_bytes <= w->bytes);
    REQUIRE(slice->rows * slice->k * 4 <= x->bytes && slice->rows * slice->columns * 4 <= y->bytes);
    float *values = allocate(slice->k, sizeof *values);
    for (int64_t column = 0; column < slice->columns; column++) {
        slice->type->decode(w->data + (slice->first_w_row + column) * row_bytes,
                            slice->k / slice->type->block_values, values);
        for (int64_t row = 0; row < slice->rows; row++) {
            double sum = 0;
            for (int64_t i = 0; i < slice->k; i++)
                sum += (double)values[i] * ((const float *)x->data)[row * slice->k + i];
            ((float *)y->data)[row * slice->columns + column] = (float)sum;
        }
    }
    free(values);
}

static void run_until(event last) { // NOLINT(misc-no-recursion): once for each queue at most
    while (queues[last.queue].ended <= last.index) {
        const command *next =
            &queues[last.queue].commands[queues[last.queue].ended++ % QUEUE_LENGTH];
        if (next->kind == COPY) memcpy(next->to, next->from, (size_t)next->bytes);
        else if (next->kind == MULTIPLY) compute(&next->slice);
        else run_until(next->awaited);
    }
}

static tunemul_status enqueue(tm_queue queue, command command, void **done) {
    TM_TRY(count_call());
    const event own = {queue, queues[queue].started++};
    REQUIRE(own.index - queues[queue].ended < QUEUE_LENGTH);
    queues[queue].commands[own.index % QUEUE_LENGTH] = command;
    if (queue == TM_UPLOADS && simulated.eager_uploads) run_until(own);
    if (!done) return TUNEMUL_OK;
    *done = memcpy(allocate(1, sizeof own), &own, sizeof own);
    simulated.open_events++;
    return TUNEMUL_OK;
}

static tunemul_status allocate_buffer(void *device, int64_t bytes, void **handle) {
    (void)device;
    TM_TRY(count_call());
    REQUIRE(bytes > 0 && bytes <= simulated.largest_buffer);
    buffer *made = *handle = allocate(1, sizeof *made + (size_t)bytes);
    made->bytes = bytes;
    memset(made->data, 0xff, (size_t)bytes);
    simulated.allocations++;
    simulated.allocated += bytes;
    simulated.most_allocated = tm_max(simulated.most_allocated, simulated.allocated);
    return TUNEMUL_OK;
}

static void release(void *device, void *handle) {
    (void)device;
    simulated.allocated -= ((buffer *)handle)->bytes;
    free(handle);
}

static tunemul_status upload(void *device, tm_queue queue, void *handle, const void *host,
                             int64_t bytes, void **done) {
    (void)device;
    buffer *to = handle;
    REQUIRE(bytes <= to->bytes);
    simulated.bytes_sent += bytes;
    simulated.overlaps +=
        queue != TM_KERNELS && queues[TM_KERNELS].ended < queues[TM_KERNELS].started;
    pass_time(simulated.byte_us * (double)bytes);
    return enqueue(queue, (command){.kind = COPY, .to = to->data, .from = host, .bytes = bytes},
                   done);
}

static tunemul_status download(void *device, tm_queue queue, void *host, void *handle,
                               int64_t bytes, void **done) {
    (void)device;
    const buffer *from = handle;
    REQUIRE(bytes <= from->bytes);
    return enqueue(queue, (command){.kind = COPY, .to = host, .from = from->data, .bytes = bytes},
                   done);
}

static bool supports(void *device, const tm_gpu_method *method, const tm_type *type) {
    (void)device, (void)method, (void)type;
    return true;
}

static tunemul_status multiply(void *device, const tm_gpu_method *method, const tm_gpu_slice *slice,
                               void **done) {
    (void)device, (void)method;
    pass_time((simulated.slices++ == 0 ? simulated.compile_us : 0) + simulated.start_us +
              simulated.row_us * (double)slice->rows);
    simulated.widest = tm_max(simulated.widest, slice->columns);
    return enqueue(TM_KERNELS, (command){.kind = MULTIPLY, .slice = *slice}, done);
}

static tunemul_status follow(void *device, tm_queue queue, void *awaited) {
    (void)device;
    return enqueue(queue, (command){.kind = FOLLOW, .awaited = *(event *)awaited}, NULL);
}

static tunemul_status wait_for(void *device, void *awaited) {
    (void)device;
    TM_TRY(count_call());
    // Downloads go first, so that waiting for what precedes one cannot stand in for ordering it.
    const event own = *(event *)awaited;
    const size_t next = queues[TM_DOWNLOADS].ended;
    for (size_t i = next; i < queues[TM_DOWNLOADS].started && own.queue != TM_DOWNLOADS; i++) {
        if (queues[TM_DOWNLOADS].commands[i % QUEUE_LENGTH].kind != COPY) continue;
        if (queues[own.queue].ended <= own.index) run_until((event){TM_DOWNLOADS, i});
        break;
    }
    run_until(own);
    return TUNEMUL_OK;
}

static void drop(void *device, void *dropped) {
    (void)device;
    simulated.open_events--;
    free(dropped);
}

static void drain(void *device) {
    (void)device;
    for (int queue = 0; queue < TM_QUEUES; queue++) queues[queue].ended = queues[queue].started;
}

static void close_device(void *device) {
    (void)device;
    for (int queue = 0; queue < TM_QUEUES; queue++)
        REQUIRE(queues[queue].ended == queues[queue].started);
    REQUIRE(simulated.allocated == 0 && simulated.open_events == 0);
    simulated.is_open = false;
}

static tunemul_status open_device(const void *user, tm_gpu *gpu) {
    static const tm_gpu_driver driver = {allocate_buffer, release, upload,   download, supports,
                                         multiply,        follow,  wait_for, drop,     drain,
                                         close_device,    NULL,    NULL};
    (void)user;
    gpu->driver = &driver;
    gpu->is_cpu = simulated.is_cpu;
    gpu->usable_bytes = simulated.memory_bytes;
    gpu->largest_buffer = simulated.largest_buffer;
    simulated.is_open = true;
    return TUNEMUL_OK;
}

tm_gpu *add_simulated_device(tunemul_context *context, const char *identity) {
    static const char backend[] = "simulated";
    static const tm_gpu_method method = {.name = "plain", .default_up_to = INT64_MAX};
    tm_backend_state *state = &context->backends[TM_FIRST_DEVICE];
    snprintf(state->detail, sizeof state->detail, "%s", identity);
    tm_gpu *gpu;
    ASSERT_OK(tm_gpu_acquire(backend, NULL, open_device, NULL, &gpu));
    ASSERT_OK(tm_gpu_add_strategies(gpu, &method, 1, &context->tuner.machine, state,
                                    &context->tuner.strategies));
    ASSERT_OK(tm_tuner_refresh(&context->tuner));
    return gpu;
}

void prefer_simulated_device(tunemul_context *context) {
    const tm_strategies *list = &context->tuner.strategies;
    for (size_t i = 0; i < list->count; i++)
        if (!list->items[i]->device) list->items[i]->default_up_to = 0;
    ASSERT_OK(tm_tuner_refresh(&context->tuner));
}
