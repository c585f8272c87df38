// A model of how evenly a plan's work would fall on many cores. It is linked into a copy of the
// plug-in, and sees each phase before that runs: so it has the real plan, routing and queues. Only
// the time of a task is made up, from one Zen 3 core's rates. balance.py runs it.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "machine/machine.h"
#include "ops/attention.h"
#include "ops/convolution.h"
#include "ops/matmul.h"
#include "runtime/chain.h"

// In nanoseconds.
static const double per_weight_byte = 1 / 16.0, per_unpacked_weight = 1 / 12.0;
static const double per_quantized_multiply = 1 / 130.0, per_float_multiply = 1 / 42.0;
static const double per_step_value = 0.1, per_task = 60;
static const double second_level_bytes = 512 << 10;

typedef struct cost {
    double time, bytes; // the second are of weights, caches and activations, from beyond the core
} cost;

typedef struct core {
    double clock;
    int job;
    bool has_cursor;
    tm_task_cursor cursor;
    int64_t held_group;
} core;

static struct {
    int workers;
    double longest, mean, bytes[TM_MAX_THREADS];
} totals;

static cost matmul_cost(const tm_matmul *matmul, core *core, int64_t index) {
    const tm_task task = tm_matmul_task(matmul, &core->cursor, index);
    const double rows = (double)task.group.rows, k = (double)matmul->product.k;
    const double columns = (double)(task.columns * (1 + matmul->is_gated));
    const double bytes = columns * (double)tm_row_bytes(matmul->type, matmul->product.k);
    const bool is_quantized = tm_is_quantized(matmul->type);
    const double arithmetic = columns * k *
                              (rows * (is_quantized ? per_quantized_multiply : per_float_multiply) +
                               (rows > 4 ? per_unpacked_weight : 0));
    cost own = {fmax(bytes * per_weight_byte, arithmetic), bytes};
    const double x_bytes = rows * k * (is_quantized ? 1.2 : 4);
    const bool has_new_rows = core->held_group != task.group_index;
    if (has_new_rows || x_bytes > second_level_bytes) own.bytes += x_bytes;
    if (has_new_rows && matmul->held_bytes) own.time += rows * k * per_step_value;
    core->held_group = task.group_index;
    return own;
}

// Its last query sees the keys up to the last that the mask shows.
static cost attention_cost(const tm_attention_plan *plan, int64_t index) {
    const tm_attention *attention = &plan->attention;
    const int64_t first_row = index / plan->parts % plan->row_groups * plan->task_rows;
    const int64_t rows = tm_min(plan->task_rows, plan->rows - first_row);
    const char *mask = (const char *)attention->mask.data +
                       (first_row + rows - 1) / plan->group * attention->mask.row;
    const int64_t first = index % plan->parts * plan->part_keys;
    double keys = 0;
    for (int64_t key = first; key < tm_min(first + plan->part_keys, attention->keys); key++)
        keys += !attention->mask.data || tm_load_u16(mask + 2 * key) == 0;
    const double length = (double)(attention->key_length + attention->value_length);
    return (cost){keys * length * ((double)rows * per_float_multiply + 2 * per_weight_byte),
                  2 * keys * length};
}

static bool is_named(const tm_placed_job *job, const char *name) {
    return job->name && strcmp(job->name, name) == 0;
}

// Of a job whose tasks are all alike. Returns their number.
static int64_t even_tasks(const tm_placed_job *job, cost *all) {
    *all = (cost){0};
    if (!job->state) return 0;
    if (!job->name) {
        const tm_chain *chain = job->state;
        all->time = (double)(chain->tokens * chain->token_cost) * per_step_value;
        return tm_ceil_div(chain->tokens, chain->task_tokens);
    }
    if (job->run == tm_attention_join) {
        const tm_attention_plan *plan = job->state;
        *all =
            (cost){(double)plan->partial_bytes / 4 * per_step_value, (double)plan->partial_bytes};
        return plan->tasks * plan->task_rows / plan->lanes;
    }
    if (is_named(job, "convolution")) {
        const tm_convolution *layer = job->state;
        all->time = (double)(layer->channels * layer->width * (layer->tokens + 8)) * per_step_value;
        return tm_ceil_div(layer->channels, layer->task_channels) *
               tm_ceil_div(layer->tokens, layer->task_tokens);
    }
    if (!is_named(job, "delta net") && !is_named(job, "scan")) return 0;
    const tm_recurrence *layer = job->state;
    all->bytes = 4 * (double)(layer->heads * layer->rows * layer->length);
    all->time = all->bytes * ((double)layer->tokens * per_float_multiply + 2 * per_weight_byte);
    return layer->heads * tm_ceil_div(layer->rows, layer->task_rows);
}

// Returns false when the core has no task left in the job.
static bool take_task(const tm_placed_job *job, const tm_worker *worker, core *core) {
    const tm_attention_plan *plan = job->run == tm_attention_run ? job->state : NULL;
    const bool is_matmul = job->run == tm_matmul_run;
    cost own = {0};
    const int64_t tasks = is_matmul ? 0 : plan ? plan->tasks * plan->parts : even_tasks(job, &own);
    if (!core->has_cursor)
        core->cursor = is_matmul ? tm_matmul_tasks(job->state, worker)
                                 : tm_worker_tasks(worker, job->workers, tasks);
    int64_t index;
    core->has_cursor = worker->index < job->workers && tm_tasks_take(&core->cursor, &index);
    if (!core->has_cursor) return false;
    if (is_matmul) own = matmul_cost(job->state, core, index);
    else if (plan) own = attention_cost(plan, index);
    else own = (cost){own.time / (double)tasks, own.bytes / (double)tasks};
    core->clock += own.time + per_task;
    totals.bytes[worker->index] += own.bytes;
    return true;
}

static void simulate(const tm_scheduled_phase *phase) {
    static tm_task_range ranges[TM_MOST_JOBS][TM_MAX_THREADS];
    static core cores[TM_MAX_THREADS];
    const int workers = totals.workers = phase->schedule->workers;
    memset(ranges, 0, sizeof ranges);
    for (int i = 0; i < workers; i++) cores[i] = (core){.held_group = -1};
    for (;;) {
        core *idle = NULL;
        for (core *each = cores; each < cores + workers; each++)
            if (each->job < phase->job_count && (!idle || each->clock < idle->clock)) idle = each;
        if (!idle) break;
        const tm_worker worker = {.index = (int)(idle - cores), .ranges = ranges[idle->job]};
        if (!take_task(&phase->jobs[idle->job], &worker, idle)) idle->job++;
    }
    double longest = 0;
    for (int i = 0; i < workers; i++) {
        longest = fmax(longest, cores[i].clock);
        totals.mean += cores[i].clock / workers;
    }
    totals.longest += longest;
}

static void report(void) {
    double most = 0, sum = 0;
    for (int i = 0; i < totals.workers; i++) {
        most = fmax(most, totals.bytes[i]);
        sum += totals.bytes[i];
    }
    fprintf(stderr, "balance: %d %.3f %.0f %.0f\n", totals.workers, totals.longest / totals.mean,
            sum / totals.workers, most);
    memset(&totals, 0, sizeof totals);
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
void __real_tm_phase_run(const tm_scheduled_phase *phase, int thread, int threads);
void __wrap_tm_phase_run(const tm_scheduled_phase *phase, int thread, int threads);

void __wrap_tm_phase_run(const tm_scheduled_phase *phase, int thread, int threads) {
    if (thread == 0) simulate(phase);
    if (thread == 0 && !phase->next) report();
    __real_tm_phase_run(phase, thread, threads);
}
// NOLINTEND(bugprone-reserved-identifier)
