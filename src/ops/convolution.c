#include "ops/convolution.h"

enum { MOST_TASK_TOKENS = 64, MOST_TASK_CHANNELS = 1024, FEWEST_TASK_CHANNELS = 64 };

// Some channels of one sequence.
typedef struct strip {
    const tm_convolution *layer;
    int64_t sequence, first, count;
    float *remembered; // the old state, as rows
} strip;

static void transpose(const float *from, int64_t rows, int64_t length, float *to) {
    for (int64_t i = 0; i < length; i++)
        for (int64_t row = 0; row < rows; row++) to[i * rows + row] = from[row * length + i];
}

static float *row_at(const strip *strip, const tm_token_rows *rows, int64_t token) {
    return (float *)(rows->data + token * rows->token + strip->sequence * rows->sequence) +
           strip->first;
}

// Those before the first token are the state's.
static const float *input_at(const strip *strip, int64_t token) {
    return token < 0 ? strip->remembered + (token + strip->layer->width - 1) * strip->count
                     : row_at(strip, &strip->layer->inputs, token);
}

static void save_state(const strip *strip) {
    const tm_convolution *layer = strip->layer;
    const int64_t kept = layer->width - 1;
    float *state =
        (float *)(layer->new_states + strip->sequence * layer->new_stride) + strip->first * kept;
    for (int64_t i = 0; i < kept; i++) {
        const float *row = input_at(strip, layer->tokens - kept + i);
        for (int64_t channel = 0; channel < strip->count; channel++)
            state[channel * kept + i] = row[channel];
    }
}

static void convolve(const strip *strip, const float *weights, int64_t token, int64_t end) {
    const tm_convolution *layer = strip->layer;
    for (; token < end; token++) {
        const float *rows[TM_WIDEST_CONVOLUTION];
        for (int64_t i = 0; i < layer->width; i++)
            rows[i] = input_at(strip, token - (layer->width - 1) + i);
        layer->kernels->weigh_rows(rows, weights, layer->width, strip->count,
                                   row_at(strip, &layer->outputs, token));
    }
}

static void run(const void *state, const tm_worker *worker) {
    const tm_convolution *layer = state;
    const int64_t strips = tm_ceil_div(layer->channels, layer->task_channels);
    const int64_t runs = tm_ceil_div(layer->tokens, layer->task_tokens), kept = layer->width - 1;
    float *weights = (float *)worker->scratch;
    tm_task_cursor cursor =
        tm_worker_tasks(worker, layer->workers, layer->sequences * runs * strips);
    for (int64_t task; tm_tasks_take(&cursor, &task);) {
        const int64_t first = task % strips * layer->task_channels;
        const int64_t token = task / strips % runs * layer->task_tokens;
        const int64_t end = tm_min(token + layer->task_tokens, layer->tokens);
        const strip strip = {layer, task / strips / runs, first,
                             tm_min(layer->task_channels, layer->channels - first),
                             weights + layer->width * layer->task_channels};
        transpose(layer->weights + first * layer->width, strip.count, layer->width, weights);
        if (token < kept)
            transpose(layer->old_states + (strip.sequence * layer->channels + first) * kept,
                      strip.count, kept, strip.remembered);
        convolve(&strip, weights, token, end);
        if (end == layer->tokens && layer->new_states) save_state(&strip);
    }
}

tm_job tm_convolution_job(tm_convolution *layer, int workers) {
    layer->task_tokens = MOST_TASK_TOKENS;
    const int64_t runs = layer->sequences * tm_ceil_div(layer->tokens, layer->task_tokens);
    layer->task_channels = MOST_TASK_CHANNELS;
    while (layer->task_channels > FEWEST_TASK_CHANNELS &&
           runs * tm_ceil_div(layer->channels, layer->task_channels) < 2 * workers)
        layer->task_channels /= 2;
    layer->workers = workers;
    return (tm_job){.name = "convolution",
                    .run = run,
                    .state = layer,
                    .state_bytes = sizeof *layer,
                    .workers = workers,
                    .scratch_bytes =
                        2 * layer->width * layer->task_channels * (int64_t)sizeof(float)};
}
