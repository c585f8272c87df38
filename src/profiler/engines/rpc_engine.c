// A server acknowledges no graph, so a run ends with reading a value of its result, and that round
// trip is taken off. Graphs go through ggml's scheduler, whose graphs a server keeps and can be
// told to run again in a few bytes.
#include "profiler/engines/rpc_engine.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/size.h"
#include "profiler/engines/ggml_graphs.h"
#include "profiler/engines/operands.h"
#include "types/synthetic.h"

enum { SEED_BYTES = 64 << 10, POOL_BYTES = 4 * TM_MOST_WORK_BYTES };

// Weights start on such a boundary and have as much behind them, for backends that pad them.
enum { MARGIN_BYTES = 4096 };

// GPUs keep attention's intermediate values behind its result.
enum { SCRATCH_BYTES = TM_MOST_WORK_BYTES };

enum { MOST_REPLAYS = 4096 };

typedef struct rpc_engine {
    tm_probe_engine engine;
    tm_remote_device device;
    const tm_ggml_devices *api;
    gg_buffer_type *memory;
    gg_backend *backends[2]; // the scheduler wants a CPU last, though it gets nothing
    gg_scheduler *scheduler;
    tm_ggml_operands operands;
    gg_context *pool_context;
    gg_buffer *pool_buffer;
    gg_tensor *pool; // of weights that are valid in every type, and are read in a circle
    int64_t pool_bytes, cursor;
} rpc_engine;

typedef struct rpc_job {
    rpc_engine *owner;
    const tm_work *work;
    gg_context *weight_context, *graph_context;
    gg_tensor *weights[2 * TM_MOST_REPEATS];
    int64_t weight_count, replays;
    gg_graph *graph;
} rpc_job;

static tunemul_status prepare(tm_probe_engine *engine, tm_work *work, void **made) {
    rpc_engine *owner = (rpc_engine *)engine;
    const tm_ggml_rpc *rpc = owner->device.rpc;
    rpc_job *job = *made = malloc(sizeof *job);
    if (!job) return TM_OUT_OF_MEMORY();
    *job = (rpc_job){.owner = owner,
                     .work = work,
                     .weight_count = work->repeats * tm_graph_weight_count(work),
                     .replays = 1};
    TM_TRY(tm_ggml_check_weight_type(owner->api->build.version, work->type));
    job->weight_context = tm_graph_context(&owner->api->ggml, job->weight_count + 1);
    if (!job->weight_context) return TM_OUT_OF_MEMORY();
    for (int64_t i = 0; i < job->weight_count; i++) {
        job->weights[i] = tm_graph_weights(owner->api, job->weight_context, work);
        job->weights[i]->buffer = owner->pool_buffer;
        job->weights[i]->data = owner->pool->data;
    }
    tm_graph_builder builder = {
        .api = owner->api, .operands = &owner->operands, .device = owner->device.handle};
    const tunemul_status status =
        tm_graph_build(&builder, work, job->weights, job->weight_count, &job->graph);
    job->graph_context = builder.context;
    TM_TRY(status);
    if (rpc->backend_buft_get_alloc_size(owner->memory, builder.last) <=
        rpc->backend_buft_get_alloc_size(owner->memory, owner->operands.y))
        return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_NO_MEMORY, "it takes too much of the server's memory");
}

static void release(void *made) {
    rpc_job *job = made;
    job->owner->api->ggml.free(job->graph_context);
    job->owner->api->ggml.free(job->weight_context);
    free(job);
}

static tunemul_status time_graphs(const rpc_job *job, int64_t count, double *seconds) {
    const rpc_engine *owner = job->owner;
    const double start = tm_now();
    tm_mark_result(owner->api, &owner->operands);
    for (int64_t i = 0; i < count; i++)
        if (owner->device.rpc->backend_sched_graph_compute(owner->scheduler, job->graph) !=
            GG_SUCCESS)
            return TM_FAIL(TUNEMUL_FAILED, "ggml could not send the graph");
    TM_TRY(tm_check_result(owner->api, &owner->operands));
    // What is much shorter than the latency is lost in its jitter, and must not pass for nothing.
    const double elapsed = tm_now() - start;
    *seconds = fmax(elapsed - owner->device.latency_seconds, elapsed / 10);
    return tm_watch_go_on(owner->device.watch);
}

// As often as fills a turn. Weights that a cache could hold would make it shorter, so that the
// repeats grow until they are too many for that.
static tunemul_status time_replays(rpc_job *job, double *seconds) {
    const double turn = job->owner->engine.shortest_turn;
    for (;;) {
        TM_TRY(time_graphs(job, job->replays, seconds));
        if (*seconds > turn / 4 || job->replays == MOST_REPLAYS) break;
        job->replays = (int64_t)fmin(MOST_REPLAYS, (double)job->replays * turn / *seconds);
    }
    *seconds /= (double)job->replays;
    return TUNEMUL_OK;
}

static tunemul_status run(void *made, double *seconds) {
    rpc_job *job = made;
    rpc_engine *owner = job->owner;
    const tm_work *work = job->work;
    for (int64_t i = 0; i < job->weight_count; i++)
        job->weights[i]->data = (char *)owner->pool->data +
                                tm_take_in_circle(&owner->cursor, owner->pool_bytes,
                                                  tm_graph_weight_bytes(work), MARGIN_BYTES);
    owner->device.rpc->backend_sched_reset(owner->scheduler);
    if (!owner->device.rpc->backend_sched_alloc_graph(owner->scheduler, job->graph))
        return TM_OUT_OF_MEMORY();
    TM_TRY(time_graphs(job, 1, seconds));
    // One repeat is a kilobyte to send. More can take longer to send than to compute.
    if (work->repeats == 1) return TUNEMUL_OK;
    // A GPU may record a graph when it meets it again.
    if (owner->engine.compiles) TM_TRY(time_graphs(job, 1, seconds));
    TM_TRY(time_replays(job, seconds));
    if (work->kind == TM_WORK_GRAPH) *seconds *= (double)work->repeats;
    return TUNEMUL_OK;
}

static void close_engine(tm_probe_engine *engine) {
    rpc_engine *owner = (rpc_engine *)engine;
    const tm_ggml *ggml = &owner->api->ggml;
    owner->device.rpc->backend_sched_free(owner->scheduler);
    ggml->backend_buffer_free(owner->pool_buffer);
    ggml->free(owner->pool_context);
    tm_ggml_operands_free(ggml, &owner->operands);
    for (size_t i = 0; i < TM_COUNT(owner->backends); i++)
        if (owner->backends[i]) ggml->backend_free(owner->backends[i]);
    free(owner);
}

// The first bytes of a tensor of one row. Only the seed crosses the link, and the server doubles
// it.
static void fill(const rpc_engine *owner, const gg_tensor *tensor, int64_t bytes,
                 const void *seed) {
    gg_tensor from = *tensor;
    owner->api->ggml.backend_tensor_set(&from, seed, 0, SEED_BYTES);
    for (int64_t done = SEED_BYTES; done < bytes; done *= 2) {
        from.extents[0] = tm_min(done, bytes - done) / (int64_t)from.strides[0];
        gg_tensor to = from;
        to.data = (char *)from.data + done;
        owner->device.rpc->backend_tensor_copy(&from, &to);
    }
}

static tunemul_status make_operands(rpc_engine *owner, int64_t longest_side) {
    const tm_ggml *ggml = &owner->api->ggml;
    const int64_t x_bytes = TM_PROMPT_BATCH * longest_side * (int64_t)sizeof(float);
    const int64_t y_bytes = x_bytes + (owner->device.is_cpu ? 0 : SCRATCH_BYTES);
    owner->pool_bytes =
        tm_min(POOL_BYTES, (owner->device.free_bytes / 2 - x_bytes - y_bytes - TM_MASK_BYTES) /
                               MARGIN_BYTES * MARGIN_BYTES);
    if (owner->pool_bytes < TM_MOST_WORK_BYTES)
        return TM_FAIL(TUNEMUL_NO_MEMORY, "the device has too little free memory");
    TM_TRY(tm_ggml_operands_make(owner->api, owner->device.handle, x_bytes, y_bytes,
                                 &owner->operands));
    owner->pool_context = tm_graph_context(ggml, 1);
    if (!owner->pool_context) return TM_OUT_OF_MEMORY();
    owner->pool = ggml->new_tensor_3d(owner->pool_context, TUNEMUL_F32,
                                      (owner->pool_bytes + MARGIN_BYTES) / 4, 1, 1);
    owner->pool_buffer =
        ggml->backend_alloc_ctx_tensors_from_buft(owner->pool_context, owner->memory);
    if (!owner->pool_buffer) return TM_FAIL(TUNEMUL_NO_MEMORY, "the device is out of memory");

    float *seed = calloc(SEED_BYTES, 1);
    if (!seed) return TM_OUT_OF_MEMORY();
    fill(owner, owner->operands.mask, TM_MASK_BYTES, seed);
    tm_random_activations(seed, 1, SEED_BYTES / sizeof *seed, false, &(tm_random){1});
    fill(owner, owner->operands.x, x_bytes, seed);
    fill(owner, owner->operands.y, x_bytes, seed);
    tm_fill_weights(seed, SEED_BYTES, 1);
    fill(owner, owner->pool, owner->pool_bytes + MARGIN_BYTES, seed);
    free(seed);
    return TUNEMUL_OK;
}

static tunemul_status start(rpc_engine *owner, int64_t longest_side) {
    const tm_ggml *ggml = &owner->api->ggml;
    owner->backends[0] = ggml->backend_dev_init(owner->device.handle, NULL);
    owner->backends[1] = ggml->backend_dev_init(ggml->backend_dev_by_type(GG_DEVICE_CPU), NULL);
    if (!owner->backends[0] || !owner->backends[1])
        return TM_FAIL(TUNEMUL_FAILED, "the device did not start");
    owner->scheduler = owner->device.rpc->backend_sched_new(
        owner->backends, NULL, 2, (size_t)TM_MOST_REPEATS * (TM_GRAPH_TENSORS + 2), false, false);
    return make_operands(owner, longest_side);
}

tunemul_status tm_rpc_engine_open(const tm_remote_device *device, int64_t longest_side,
                                  tm_probe_engine **engine) {
    const tm_ggml_devices *api = &device->rpc->devices;
    rpc_engine *owner = malloc(sizeof *owner);
    if (!owner) return TM_OUT_OF_MEMORY();
    const double turn = fmin(fmax(10 * device->latency_seconds, 0.02), 0.1);
    *owner = (rpc_engine){.engine = {prepare, run, release, close_engine,
                                     .compiles = !device->is_cpu, .shortest_turn = turn},
                          .device = *device,
                          .api = api,
                          .memory = api->backend_dev_buffer_type(device->handle),
                          .operands = {.is_on_cpu = device->is_cpu, .is_remote = true}};
    const tunemul_status status = start(owner, longest_side);
    if (status == TUNEMUL_OK) *engine = &owner->engine;
    else close_engine(&owner->engine);
    return status;
}
