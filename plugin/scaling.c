// MUL by a factor for each row, which is how a mixture weighs its experts' outputs. ggml takes that
// one value at a time.
#include "base/size.h"
#include "stream.h"

enum { WORKER_VALUES = 1 << 15 }; // less work than this does not pay for waking a worker

// The result may be the operand itself, which would keep a compiler from using vectors.
typedef float four __attribute__((vector_size(16), aligned(4), may_alias));

// A side of 1 is broadcast.
static float *row_of(const gg_tensor *tensor, const gg_tensor *result, int64_t row) {
    char *data = tensor->data;
    for (int side = 1; side < 4; side++) {
        data +=
            (size_t)(row % result->extents[side] % tensor->extents[side]) * tensor->strides[side];
        row /= result->extents[side];
    }
    return (float *)data;
}

static void scale_rows(void *argument, int worker, int workers) {
    const gg_tensor *node = argument;
    const int64_t length = node->extents[0], rows = operation_values(node) / length;
    for (int64_t row = rows * worker / workers; row < rows * (worker + 1) / workers; row++) {
        const float *x = row_of(node->sources[0], node, row);
        const float factor = *row_of(node->sources[1], node, row);
        float *y = row_of(node, node, row);
        int64_t i = 0;
        for (; i + 4 <= length; i += 4) *(four *)(y + i) = *(const four *)(x + i) * factor;
        for (; i < length; i++) y[i] = x[i] * factor;
    }
}

void stream_run_scaling(stream *stream, const gg_tensor *node) {
    const tm_threads *threads = &stream->tuner->threads;
    const int workers = (int)tm_clamp(operation_values(node) / WORKER_VALUES, 1, threads->team);
    stream_forget_activations(stream);
    tm_parallel_for(threads, workers, scale_rows, (void *)node);
}
