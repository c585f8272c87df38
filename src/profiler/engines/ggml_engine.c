#include "profiler/engines/ggml_engine.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/size.h"
#include "profiler/engines/ggml_graphs.h"
#include "profiler/engines/ggml_threads.h"

typedef struct ggml_engine {
    tm_probe_engine engine;
    const tm_ggml_devices *api;
    gg_device *device;
    gg_backend *backend;
    void (*set_threads)(gg_backend *, int); // may be NULL
    gg_buffer_type **repacking_types;       // may be NULL, and ends with NULL
    tm_ggml_threads threads;
    tm_operands *host;
    gg_buffer *pool; // the host's, where the device would use a mapped file; else NULL
    tm_ggml_operands operands;
    tm_work waking;
    void *waker; // the CPU's job of that work
} ggml_engine;

typedef struct ggml_job {
    ggml_engine *owner;
    const tm_work *work;
    gg_context *weight_context, *graph_context;
    gg_buffer *buffer; // NULL if the weights are in the pool
    gg_tensor **weights;
    int64_t weight_count, claimed_bytes;
    gg_graph *graph;
} ggml_job;

static tm_graph_builder new_builder(const ggml_engine *owner, gg_context *context) {
    return (tm_graph_builder){owner->api, &owner->operands, context, owner->device,
                              .is_supported = true};
}

// As llama.cpp asks when it loads a model: with the weights in an empty buffer.
static bool serves(const ggml_engine *owner, gg_buffer_type *type, const tm_work *work) {
    const tm_ggml *ggml = &owner->api->ggml;
    gg_context *context = tm_graph_context(ggml, TM_GRAPH_TENSORS + 2);
    gg_buffer *empty = owner->api->backend_buft_alloc_buffer(type, 0);
    tm_graph_builder builder = new_builder(owner, context);
    gg_tensor *weights[2] = {NULL, NULL};
    for (int i = 0; context && i < tm_graph_weight_count(work); i++) {
        weights[i] = tm_graph_weights(owner->api, context, work);
        weights[i]->buffer = empty;
    }
    if (context && empty && work->kind != TM_WORK_UPLOAD)
        tm_graph_add_repeat(&builder, work, weights);
    ggml->backend_buffer_free(empty);
    ggml->free(context);
    return context && empty && builder.is_supported;
}

// llama.cpp takes the first that serves. NULL if none does.
static gg_buffer_type *choose_buffer_type(const ggml_engine *owner, tm_work *work) {
    work->repacked = work->kind == TM_WORK_MATMUL || work->kind == TM_WORK_EXPERTS;
    for (gg_buffer_type **type = owner->repacking_types; work->repacked && type && *type; type++)
        if (serves(owner, *type, work)) return *type;
    work->repacked = false;
    gg_buffer_type *usual = owner->api->backend_dev_buffer_type(owner->device);
    return serves(owner, usual, work) ? usual : NULL;
}

static tunemul_status make_weights(ggml_job *job, gg_buffer_type *type, tm_work *work) {
    ggml_engine *owner = job->owner;
    const tm_ggml *ggml = &owner->api->ggml;
    const bool in_pool = owner->pool && !work->repacked;
    int64_t copies = work->repeats;
    if (!in_pool)
        TM_TRY(
            tm_claim_copies(&owner->engine, work,
                            owner->pool ? owner->host->pool_bytes / 4 : tm_gpu_rotation_bytes(work),
                            &copies, &job->claimed_bytes));
    // Between two runs the other jobs empty the host's cache, but within one nothing does.
    if (owner->pool) work->repeats = copies;
    job->weight_count = copies * tm_graph_weight_count(work);
    job->weights = calloc((size_t)job->weight_count, sizeof(gg_tensor *));
    job->weight_context = tm_graph_context(ggml, job->weight_count);
    if (!job->weights || !job->weight_context) return TM_OUT_OF_MEMORY();
    for (int64_t i = 0; i < job->weight_count; i++) {
        job->weights[i] = tm_graph_weights(owner->api, job->weight_context, work);
        if (in_pool)
            ggml->backend_tensor_alloc(owner->pool, job->weights[i], owner->host->small_page_pool);
    }
    if (in_pool) return TUNEMUL_OK;
    job->buffer = ggml->backend_alloc_ctx_tensors_from_buft(job->weight_context, type);
    if (!job->buffer) return TM_FAIL(TUNEMUL_NO_MEMORY, "the device is out of memory");
    if (work->repacked && job->weight_count > 0)
        work->repacked_row_bytes =
            (int64_t)owner->api->backend_buft_get_alloc_size(type, job->weights[0]) /
            (job->weights[0]->extents[1] * job->weights[0]->extents[2]);
    if (work->kind != TM_WORK_ATTENTION && !tm_is_recurrence(work))
        owner->api->backend_buffer_set_usage(job->buffer, GG_HOLDS_WEIGHTS);
    for (int64_t i = 0; i < job->weight_count; i++)
        ggml->backend_tensor_set(job->weights[i], owner->host->small_page_pool, 0,
                                 (size_t)tm_graph_weight_bytes(work));
    return TUNEMUL_OK;
}

static tunemul_status make_graph(ggml_job *job) {
    tm_graph_builder builder = new_builder(job->owner, NULL);
    const tunemul_status status =
        tm_graph_build(&builder, job->work, job->weights, job->weight_count, &job->graph);
    job->graph_context = builder.context;
    return status;
}

static tunemul_status prepare(tm_probe_engine *engine, tm_work *work, void **made) {
    ggml_engine *owner = (ggml_engine *)engine;
    ggml_job *job = *made = calloc(1, sizeof *job);
    if (!job) return TM_OUT_OF_MEMORY();
    *job = (ggml_job){.owner = owner, .work = work};
    TM_TRY(tm_ggml_check_weight_type(owner->api->build.version, work->type));
    gg_buffer_type *type = choose_buffer_type(owner, work);
    if (!type) return TM_FAIL(TUNEMUL_UNSUPPORTED, "the device does not support it");
    snprintf(work->strategy, sizeof work->strategy, "%s", owner->api->ggml.backend_buft_name(type));
    if (tm_graph_weight_count(work) > 0) TM_TRY(make_weights(job, type, work));
    return work->kind == TM_WORK_UPLOAD ? TUNEMUL_OK : make_graph(job);
}

static void release(void *made) {
    ggml_job *job = made;
    const tm_ggml *ggml = &job->owner->api->ggml;
    job->owner->engine.spare_bytes += job->claimed_bytes;
    ggml->backend_buffer_free(job->buffer);
    ggml->free(job->graph_context);
    ggml->free(job->weight_context);
    free(job->weights);
    free(job);
}

static tunemul_status compute(const ggml_job *job) {
    const ggml_engine *owner = job->owner;
    const int code = owner->api->ggml.backend_graph_compute(owner->backend, job->graph);
    return code == GG_SUCCESS ? TUNEMUL_OK : TM_FAIL(TUNEMUL_FAILED, "ggml gave status %d", code);
}

static void upload(const ggml_job *job, double *seconds) {
    const ggml_engine *owner = job->owner;
    const size_t bytes = (size_t)tm_graph_weight_bytes(job->work);
    const double start = tm_now();
    for (int64_t i = 0; i < job->work->repeats; i++)
        owner->api->ggml.backend_tensor_set(
            job->weights[0], tm_operands_take(owner->host, (int64_t)bytes), 0, bytes);
    owner->api->backend_synchronize(owner->backend);
    *seconds = tm_now() - start;
}

static tunemul_status time_graph(const ggml_job *job, double *seconds) {
    const ggml_engine *owner = job->owner;
    tm_mark_result(owner->api, &owner->operands);
    const double start = tm_now();
    for (int64_t i = job->work->kind == TM_WORK_GRAPH ? job->work->repeats : 1; i > 0; i--)
        TM_TRY(compute(job));
    *seconds = tm_now() - start;
    return tm_check_result(owner->api, &owner->operands);
}

static tunemul_status run(void *made, double *seconds) {
    const ggml_job *job = made;
    ggml_engine *owner = job->owner;
    if (job->work->kind == TM_WORK_UPLOAD) {
        upload(job, seconds);
        return TUNEMUL_OK;
    }
    for (int64_t i = 0; i < job->weight_count && !job->buffer; i++)
        job->weights[i]->data = owner->host->small_page_pool +
                                tm_take_in_circle(&owner->host->cursor, owner->host->pool_bytes,
                                                  tm_graph_weight_bytes(job->work), TM_CACHE_LINE);
    if (owner->set_threads) owner->set_threads(owner->backend, job->work->threads);
    tm_ggml_threads_resize(&owner->threads, job->work->threads);
    tm_ggml_threads_begin_turn(&owner->threads);
    // While a model runs, the threads are awake.
    tunemul_status status = owner->waker ? compute(owner->waker) : TUNEMUL_OK;
    if (status == TUNEMUL_OK) status = time_graph(job, seconds);
    tm_ggml_threads_end_turn(&owner->threads);
    return status;
}

static void close_engine(tm_probe_engine *engine) {
    ggml_engine *owner = (ggml_engine *)engine;
    const tm_ggml *ggml = &owner->api->ggml;
    if (owner->waker) release(owner->waker);
    ggml->backend_buffer_free(owner->pool);
    tm_ggml_operands_free(ggml, &owner->operands);
    tm_ggml_threads_free(&owner->threads);
    if (owner->backend) ggml->backend_free(owner->backend);
    free(owner);
}

static tunemul_status make_operands(ggml_engine *owner) {
    const tm_ggml *ggml = &owner->api->ggml;
    const tm_operands *host = owner->host;
    owner->engine.spare_bytes -= 2 * host->x_bytes + TM_MASK_BYTES;
    if (owner->engine.spare_bytes < 0)
        return TM_FAIL(TUNEMUL_NO_MEMORY, "the device has too little free memory");
    TM_TRY(tm_ggml_operands_make(owner->api, owner->device, host->x_bytes, host->x_bytes,
                                 &owner->operands));
    owner->operands.is_on_cpu = owner->api->backend_dev_type(owner->device) == GG_DEVICE_CPU;
    ggml->backend_tensor_set(owner->operands.x, host->x, 0, (size_t)host->x_bytes);
    ggml->backend_tensor_set(owner->operands.y, host->x, 0, (size_t)host->x_bytes);
    ggml->backend_tensor_set(owner->operands.mask, host->mask, 0, TM_MASK_BYTES);
    return TUNEMUL_OK;
}

static tunemul_status start(ggml_engine *owner) {
    const tm_ggml_devices *api = owner->api;
    const tm_ggml *ggml = &api->ggml;
    owner->backend = ggml->backend_dev_init(owner->device, NULL);
    if (!owner->backend) return TM_FAIL(TUNEMUL_FAILED, "the device did not start");
    *(void **)&owner->set_threads =
        tm_ggml_device_function(api, owner->device, "ggml_backend_set_n_threads");
    TM_TRY(make_operands(owner));
    owner->engine.compiles =
        api->backend_dev_buffer_type(owner->device) != ggml->backend_cpu_buffer_type();
    if (owner->engine.compiles) return TUNEMUL_OK;
    owner->pool = ggml->backend_cpu_buffer_from_ptr(owner->host->small_page_pool,
                                                    (size_t)owner->host->pool_bytes);
    if (!owner->pool) return TM_OUT_OF_MEMORY();
    if (!owner->operands.is_on_cpu) return TUNEMUL_OK;

    owner->threads = tm_ggml_threads_of(ggml, owner->backend);
    gg_buffer_type **(*list_types)(gg_device *);
    *(void **)&list_types =
        tm_ggml_device_function(api, owner->device, "ggml_backend_dev_get_extra_bufts");
    owner->repacking_types = list_types ? list_types(owner->device) : NULL;
    owner->waking = (tm_work){.kind = TM_WORK_GRAPH, .batch = 1, .k = 1, .repeats = 1};
    return prepare(&owner->engine, &owner->waking, &owner->waker);
}

tunemul_status tm_ggml_engine_open(const tm_ggml_devices *api, gg_device *device,
                                   tm_operands *operands, int64_t spare_bytes,
                                   tm_probe_engine **engine) {
    ggml_engine *owner = malloc(sizeof *owner);
    if (!owner) return TM_OUT_OF_MEMORY();
    *owner =
        (ggml_engine){.engine = {prepare, run, release, close_engine, .spare_bytes = spare_bytes},
                      .api = api,
                      .device = device,
                      .host = operands};
    const tunemul_status status = start(owner);
    if (status == TUNEMUL_OK) *engine = &owner->engine;
    else close_engine(&owner->engine);
    return status;
}
