// A state's rows do not depend on each other, so a task takes a few through all tokens, in the
// first-level cache.
#include "ops/recurrence.h"

#include <math.h>
#include <string.h>

enum { TASK_STATE_BYTES = 16 << 10, TASKS_PER_WORKER = 2 };

float tm_softplus(float x) { return x > 20 ? x : log1pf(expf(x)); }

static float *row_at(const tm_token_rows *rows, int64_t head, int64_t token, int64_t sequence) {
    return (float *)(rows->data + head * rows->head + token * rows->token +
                     sequence * rows->sequence);
}

static void prefetch_row(const float *row, int64_t length, int64_t ahead) {
    for (int64_t at = 0; at < length * (int64_t)sizeof(float); at += TM_CACHE_LINE)
        __builtin_prefetch((const char *)row + ahead + at);
}

static void scan(const tm_recurrence *layer, int64_t head, int64_t first_row, int64_t sequence,
                 tm_state_update update) {
    const int64_t key_head =
        layer->is_delta_net ? head % layer->key_heads : head / (layer->heads / layer->key_heads);
    for (int64_t token = 0; token < layer->tokens; token++, update.from = update.to) {
        const float *gate = row_at(&layer->gates, head, token, sequence);
        const float rate = *row_at(&layer->rates, head, token, sequence);
        update.query = row_at(&layer->queries, key_head, token, sequence);
        update.key = row_at(&layer->keys, key_head, token, sequence);
        update.values = row_at(&layer->values, head, token, sequence) + first_row;
        update.outputs = row_at(&layer->outputs, head, token, sequence) + first_row;
        if (token + 2 < layer->tokens) { // too far apart for the hardware to foresee
            prefetch_row(update.query, layer->length, 2 * layer->queries.token);
            prefetch_row(update.key, layer->length, 2 * layer->keys.token);
            prefetch_row(update.values, update.rows, 2 * layer->values.token);
            prefetch_row(update.outputs, update.rows, 2 * layer->outputs.token);
        }
        update.strength = layer->is_delta_net ? rate : tm_softplus(rate);
        update.log_decays = layer->has_gate_for_each_value ? gate : NULL;
        update.decay = expf(layer->is_delta_net ? *gate : *gate * update.strength);
        layer->kernels->update_state(&update);
    }
}

static const char *old_state(const tm_recurrence *layer, int64_t sequence) {
    return layer->old_states + (layer->ids ? layer->ids[sequence] : sequence) * layer->old_stride;
}

static void run(const void *state, const tm_worker *worker) {
    const tm_recurrence *layer = state;
    const int64_t parts = tm_ceil_div(layer->rows, layer->task_rows);
    const int64_t row_bytes = layer->length * (int64_t)sizeof(float);
    tm_state_update update = {.length = layer->length,
                              .scale = layer->is_delta_net ? 1 / sqrtf((float)layer->rows) : 1,
                              .is_delta_rule = layer->is_delta_net,
                              .scratch = (float *)worker->scratch};
    char *copies = worker->scratch + 3 * row_bytes;
    tm_task_cursor cursor = tm_worker_tasks(worker, layer->workers, layer->heads * parts);
    for (int64_t task; tm_tasks_take(&cursor, &task);) {
        const int64_t head = task / parts, first = task % parts * layer->task_rows;
        const int64_t offset = (head * layer->rows + first) * row_bytes;
        update.rows = tm_min(layer->task_rows, layer->rows - first);
        const int64_t bytes = update.rows * row_bytes;
        // One sequence's new state may lie over a later one's old.
        for (int64_t i = 1; i < layer->sequences; i++)
            memcpy(copies + (i - 1) * bytes, old_state(layer, i) + offset, (size_t)bytes);
        for (int64_t i = 0; i < layer->sequences; i++) {
            update.from =
                (const float *)(i ? copies + (i - 1) * bytes : old_state(layer, 0) + offset);
            update.to = (float *)(layer->new_states + i * layer->new_stride + offset);
            scan(layer, head, first, i, update);
        }
    }
}

tm_job tm_recurrence_job(tm_recurrence *layer, int workers) {
    const int64_t row_bytes = layer->length * (int64_t)sizeof(float);
    const int64_t shared = layer->heads * layer->rows / (workers * TASKS_PER_WORKER);
    layer->task_rows = tm_round_up(
        tm_clamp(tm_min(shared, TASK_STATE_BYTES / row_bytes), 1, layer->rows), TM_STATE_ROWS);
    layer->workers = workers;
    return (tm_job){.name = layer->is_delta_net ? "delta net" : "scan",
                    .run = run,
                    .state = layer,
                    .state_bytes = sizeof *layer,
                    .workers = workers,
                    .scratch_bytes = (3 + (layer->sequences - 1) * layer->task_rows) * row_bytes};
}
