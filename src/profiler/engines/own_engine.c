#include "profiler/engines/own_engine.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/size.h"
#include "ops/attention.h"
#include "profiler/ceilings.h"
#include "profiler/engines/planned_work.h"

typedef struct own_engine {
    tm_probe_engine engine;
    const tm_tuner *tuner;
    const char *backend;
    tm_selector selector; // among the backend's strategies
    tm_operands *operands;
    void *workspace;
    int64_t workspace_bytes;
    tm_random random;
} own_engine;

typedef struct own_job {
    own_engine *own;
    const tm_work *work;
    tm_threads threads;
    tm_strategy strategy;
    tunemul_product product;
    tm_attention attention;
    tunemul_packed *residents;
    int64_t resident_count, claimed_bytes;
} own_job;

const tm_strategy *tm_device_strategy(const tm_tuner *tuner, const char *backend) {
    for (size_t i = 0; i < tuner->strategies.count; i++) {
        const tm_strategy *strategy = tuner->strategies.items[i];
        if (strategy->device && strcmp(tm_strategy_backend(strategy), backend) == 0)
            return strategy;
    }
    return NULL;
}

static tunemul_status reserve_workspace(own_engine *own, int64_t bytes) {
    if (own->workspace && bytes <= own->workspace_bytes) return TUNEMUL_OK;
    void *larger = tm_allocate(bytes);
    if (!larger) return TUNEMUL_NO_MEMORY;
    tm_release(own->workspace);
    own->workspace = memset(larger, 0, (size_t)bytes);
    own->workspace_bytes = bytes;
    return TUNEMUL_OK;
}

// For a backend that has no untuned choice. Its methods are listed from small batches to large.
static const tm_strategy *guess(const own_engine *own, int64_t batch) {
    const tm_strategies *list = &own->tuner->strategies;
    const tm_strategy *found = NULL;
    for (size_t i = 0; i < list->count && !(found && batch == 1); i++)
        if (list->items[i]->resident_twin &&
            strcmp(tm_strategy_backend(list->items[i]), own->backend) == 0)
            found = list->items[i];
    return found;
}

// On a device it is the choice for weights that stay there.
static const tm_strategy *choose(const own_engine *own, const tm_work *work) {
    const tm_strategy *strategy =
        tm_select(&own->tuner->resident_selector, work->whole, work->batch);
    if (!strategy || !strategy->device || strcmp(tm_strategy_backend(strategy), own->backend) != 0)
        strategy = tm_select(&own->selector, work->whole, work->batch);
    if (!strategy) strategy = guess(own, work->batch);
    return strategy && strategy->resident_twin ? strategy->resident_twin : strategy;
}

static tunemul_status keep_copies(own_job *job) {
    const tm_device *device = job->strategy.device;
    int64_t copies;
    TM_TRY(tm_claim_copies(&job->own->engine, job->work, tm_gpu_rotation_bytes(job->work), &copies,
                           &job->claimed_bytes));
    job->residents = calloc((size_t)copies, sizeof *job->residents);
    if (!job->residents) return TM_OUT_OF_MEMORY();
    for (; job->resident_count < copies; job->resident_count++)
        TM_TRY(device->keep(device, &job->product, &job->residents[job->resident_count].resident));
    return TUNEMUL_OK;
}

static tunemul_status prepare_product(own_job *job, tm_work *work) {
    const tm_strategy *strategy = choose(job->own, work);
    if (!strategy) return TM_FAIL(TUNEMUL_UNSUPPORTED, "this backend has no strategy for it");
    memcpy(work->strategy, strategy->name, sizeof work->strategy);
    job->strategy = *strategy;
    if (work->threads != job->own->tuner->threads.team) job->strategy.threads = work->threads;
    if (strategy->device) TM_TRY(keep_copies(job));
    job->product.packed = job->residents;
    size_t bytes;
    if (tm_strategy_accepts(&job->strategy, &job->product, &bytes))
        return reserve_workspace(job->own, (int64_t)bytes);
    return TM_FAIL(TUNEMUL_UNSUPPORTED, "strategy %s declined it", strategy->name);
}

// As in llama.cpp, the heads of a token follow each other.
static tm_head_rows token_rows(tunemul_type type, void *data, int64_t length, int64_t heads) {
    const int64_t bytes = tm_row_bytes(tm_type_find(type), length);
    return (tm_head_rows){type, data, heads * bytes, bytes, 0};
}

static tunemul_status prepare_attention(own_job *job, const tm_work *work) {
    const tm_operands *operands = job->own->operands;
    const tm_isa isa = job->own->tuner->machine.isa;
    job->attention =
        (tm_attention){.queries = work->batch,
                       .keys = work->n,
                       .sequences = 1,
                       .heads = work->heads,
                       .kv_heads = work->kv_heads,
                       .key_length = work->k,
                       .value_length = work->k,
                       .q = token_rows(TUNEMUL_F32, operands->x, work->k, work->heads),
                       .k = token_rows(work->type, NULL, work->k, work->kv_heads),
                       .v = token_rows(work->type, NULL, work->k, work->kv_heads),
                       .out = token_rows(TUNEMUL_F32, operands->y, work->k, work->heads),
                       .mask = token_rows(TUNEMUL_F16, operands->mask, work->n, 1),
                       .scale = TM_ATTENTION_SCALE};
    if (!tm_attention_supported(&job->attention, isa))
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "there is no %s kernel for it", tm_isa_name(isa));
    return reserve_workspace(job->own, tm_attention_workspace(&job->attention, isa, work->threads));
}

static tunemul_status prepare(tm_probe_engine *engine, tm_work *work, void **made) {
    own_engine *own = (own_engine *)engine;
    const tm_operands *operands = own->operands;
    own_job *job = *made = calloc(1, sizeof *job);
    if (!job) return TM_OUT_OF_MEMORY();
    *job = (own_job){.own = own,
                     .work = work,
                     .threads = own->tuner->threads,
                     .product = tunemul_dense_product(work->type, work->batch, work->n, work->k,
                                                      operands->pool, operands->x, operands->y)};
    job->threads.team = work->threads;
    const tm_type *type;
    TM_TRY(tm_type_require(work->type, &type));
    if (work->kind == TM_WORK_MATMUL) return prepare_product(job, work);
    if (work->kind == TM_WORK_ATTENTION) return prepare_attention(job, work);
    if (work->kind == TM_WORK_LOOKUP &&
        (work->k < 1 || work->k > operands->x_bytes / (int64_t)sizeof(float)))
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "the table's rows are empty or too long");
    return TUNEMUL_OK;
}

static void release(void *made) {
    own_job *job = made;
    for (int64_t i = 0; i < job->resident_count; i++) tm_resident_free(job->residents[i].resident);
    job->own->engine.spare_bytes += job->claimed_bytes;
    free(job->residents);
    free(job);
}

static void do_nothing(void *argument, int worker, int workers) {
    (void)argument, (void)worker, (void)workers;
}

static tunemul_status multiply(own_job *job, int64_t repeat) {
    double stages[TUNEMUL_STAGES] = {0}; // a timed run does not fall back on the CPU
    if (job->residents) job->product.packed = &job->residents[repeat % job->resident_count];
    else job->product.w = tm_operands_take(job->own->operands, tm_work_bytes(job->work));
    return tm_run(&job->strategy, &job->product, &job->threads, job->own->workspace, stages);
}

static void attend(own_job *job) {
    const int64_t bytes = tm_work_bytes(job->work) / 2;
    job->attention.k.data = tm_operands_take(job->own->operands, bytes);
    job->attention.v.data = tm_operands_take(job->own->operands, bytes);
    tm_attend(&job->attention, job->own->tuner->machine.isa, &job->threads, job->own->workspace);
}

static void look_up(own_job *job) {
    const tm_operands *operands = job->own->operands;
    const tm_type *type = tm_type_find(job->work->type);
    const int64_t bytes = job->product.w_strides.row;
    const int64_t row = tm_random_below(&job->own->random, operands->pool_bytes / bytes);
    type->decode(operands->pool + row * bytes, job->work->k / type->block_values, operands->y);
}

static tunemul_status upload(const own_job *job) {
    const tm_device *device = tm_device_strategy(job->own->tuner, job->own->backend)->device;
    tm_resident *resident;
    TM_TRY(device->keep(device, &job->product, &resident));
    tm_resident_free(resident);
    return TUNEMUL_OK;
}

static tunemul_status run_once(own_job *job, int64_t repeat) {
    const int64_t bytes = job->work->n * job->product.w_strides.row;
    switch (job->work->kind) {
    case TM_WORK_MATMUL: return multiply(job, repeat);
    case TM_WORK_UPLOAD: return upload(job);
    case TM_WORK_ATTENTION: attend(job); break;
    case TM_WORK_LOOKUP: look_up(job); break;
    case TM_WORK_READ:
        tm_read_rate(&job->threads, tm_operands_take(job->own->operands, bytes), bytes);
        break;
    default: tm_parallel_for(&job->threads, job->threads.team, do_nothing, NULL);
    }
    return TUNEMUL_OK;
}

static void run_phase(void *phase, int worker, int workers) {
    tm_phase_run(phase, worker, workers);
}

static tunemul_status time_schedule(own_job *job, tm_schedule *schedule, int64_t workspace_bytes,
                                    double *seconds) {
    TM_TRY(reserve_workspace(job->own, workspace_bytes));
    tm_schedule_start(schedule, job->own->workspace, NULL);
    tm_parallel_for(&job->threads, job->threads.team, do_nothing, NULL);
    const double start = tm_now();
    for (const tm_scheduled_phase *phase = NULL; (phase = tm_schedule_next(schedule, phase));) {
        if (tm_phase_foreign_work(phase))
            return TM_FAIL(TUNEMUL_UNSUPPORTED, "the plug-in leaves it to the host");
        tm_parallel_for(&job->threads, job->threads.team, run_phase, (void *)phase);
    }
    *seconds += tm_now() - start;
    return TUNEMUL_OK;
}

// As the plug-in plans it, which is not timed.
static tunemul_status time_planned(own_job *job, double *seconds) {
    tm_graph_plan plan = {0};
    tunemul_status status = tm_plan_work(job->own->tuner, job->work, job->own->operands, &plan);
    if (status == TUNEMUL_OK)
        status = time_schedule(job, plan.schedule, plan.workspace_bytes, seconds);
    tm_graph_plan_free(&tm_sketch_host, &plan);
    return status;
}

static tunemul_status run(void *made, double *seconds) {
    own_job *job = made;
    if (job->work->kind == TM_WORK_EXPERTS || tm_is_recurrence(job->work)) {
        *seconds = 0;
        for (int64_t repeat = 0; repeat < job->work->repeats; repeat++)
            TM_TRY(time_planned(job, seconds));
        return TUNEMUL_OK;
    }
    // While a model runs, the threads are awake.
    if (!job->own->engine.compiles)
        tm_parallel_for(&job->threads, job->threads.team, do_nothing, NULL);
    const double start = tm_now();
    for (int64_t repeat = 0; repeat < job->work->repeats; repeat++) TM_TRY(run_once(job, repeat));
    *seconds = tm_now() - start;
    return TUNEMUL_OK;
}

static void close_engine(tm_probe_engine *engine) {
    own_engine *own = (own_engine *)engine;
    tm_selector_free(&own->selector);
    tm_release(own->workspace);
    free(own);
}

tunemul_status tm_own_engine_open(const tm_tuner *tuner, const char *backend, tm_operands *operands,
                                  int64_t spare_bytes, tm_probe_engine **engine) {
    own_engine *own = malloc(sizeof *own);
    if (!own) return TM_OUT_OF_MEMORY();
    *own = (own_engine){.engine = {prepare, run, release, close_engine,
                                   .compiles = tm_device_strategy(tuner, backend) != NULL,
                                   .spare_bytes = spare_bytes},
                        .tuner = tuner,
                        .backend = backend,
                        .operands = operands};
    const tunemul_status status =
        tm_selector_build(&own->selector, &tuner->strategies, &tuner->timings, backend);
    if (status == TUNEMUL_OK) *engine = &own->engine;
    else close_engine(&own->engine);
    return status;
}
