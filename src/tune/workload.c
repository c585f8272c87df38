#include "tune/workload.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/size.h"
#include "machine/system.h"
#include "types/synthetic.h"

// Copying is much faster than drawing. With a prime period, no two nearby rows are alike.
enum { DRAWN_BLOCKS = 8191, DRAWN_FLOATS = 524287 };

int64_t tm_rotation_bytes(int64_t cache_bytes) {
    return tm_clamp(4 * cache_bytes, 128 << 20, 512 << 20);
}

void tm_repeat_bytes(void *buffer, int64_t period, int64_t bytes) {
    for (int64_t at = period; at < bytes; at += period)
        memcpy((char *)buffer + at, buffer, (size_t)tm_min(period, bytes - at));
}

// Touches new memory, so that no run pays for its page faults.
static tunemul_status reserve(tm_buffer *buffer, int64_t bytes, bool *is_new) {
    *is_new = bytes > buffer->bytes || !buffer->data;
    if (!*is_new) return TUNEMUL_OK;
    // Touching more than there is would get the process killed rather than an error.
    if (bytes > tm_system_physical_bytes() / 3)
        return TM_FAIL(TUNEMUL_NO_MEMORY,
                       "measuring this shape takes a buffer of %" PRId64
                       " MiB, over a third of the machine's memory",
                       bytes >> 20);
    tm_release(buffer->data);
    buffer->data = tm_allocate(bytes);
    buffer->bytes = buffer->data ? bytes : 0;
    if (!buffer->data) return TUNEMUL_NO_MEMORY;
    memset(buffer->data, 0, (size_t)bytes);
    return TUNEMUL_OK;
}

static int64_t weight_bytes(const tunemul_product *product) {
    return tm_mul(tm_product_matrices(product) * product->n, product->w_strides.row);
}

tunemul_status tm_workload_attach(tm_workload *workload, tunemul_product *product) {
    const tm_type *type = tm_type_find(product->type);
    const int64_t rows = tm_product_matrices(product) * tm_product_rows(product);
    tm_random random = {1};
    bool is_new;
    TM_TRY(reserve(&workload->pool,
                   tm_max(tm_rotation_bytes(workload->cache_bytes), weight_bytes(product)),
                   &is_new));
    if (is_new || workload->type != type) {
        const int64_t values =
            tm_is_quantized(type) ? DRAWN_BLOCKS * type->block_values : DRAWN_FLOATS;
        tm_random_weights(type, workload->pool.data, values, &random);
        tm_repeat_bytes(workload->pool.data, tm_row_bytes(type, values), workload->pool.bytes);
        workload->type = type;
        workload->cursor = 0;
    }
    TM_TRY(reserve(&workload->x, tm_mul(rows, product->x_strides.row), &is_new));
    if (is_new) {
        const int64_t values = tm_min(DRAWN_FLOATS, rows * product->k);
        tm_random_activations(workload->x.data, 1, values, false, &random);
        tm_repeat_bytes(workload->x.data, values * (int64_t)sizeof(float), workload->x.bytes);
    }
    TM_TRY(reserve(&workload->y, tm_mul(rows, product->y_strides.row), &is_new));
    product->w = workload->pool.data;
    product->x = workload->x.data;
    product->y = workload->y.data;
    return TUNEMUL_OK;
}

const void *tm_workload_take(tm_workload *workload, int64_t bytes) {
    if (workload->cursor + bytes > workload->pool.bytes) workload->cursor = 0;
    const char *taken = (const char *)workload->pool.data + workload->cursor;
    // Whole blocks and whole cache lines, as a file's tensors are aligned.
    workload->cursor += tm_round_up(bytes, workload->type->block_bytes * TM_CACHE_LINE);
    return taken;
}

static tunemul_status run(tm_workload *workload, const tunemul_product *product,
                          const tm_strategy *strategy, const tm_threads *threads,
                          double stage_seconds[TUNEMUL_STAGES]) {
    size_t bytes;
    bool is_new;
    if (!tm_strategy_accepts(strategy, product, &bytes))
        return TM_FAIL(TUNEMUL_FAILED, "strategy %s declined the matmul", strategy->name);
    TM_TRY(reserve(&workload->workspace, (int64_t)bytes, &is_new));
    return tm_run(strategy, product, threads, workload->workspace.data, stage_seconds);
}

// Sending the weights is not timed.
static tunemul_status run_resident(tm_workload *workload, tunemul_product product,
                                   const tm_strategy *strategy, const tm_threads *threads,
                                   double stage_seconds[TUNEMUL_STAGES]) {
    tunemul_packed packed = {0};
    TM_TRY(strategy->device->keep(strategy->device, &product, &packed.resident));
    product.packed = &packed;
    const tunemul_status status = run(workload, &product, strategy, threads, stage_seconds);
    tm_resident_free(packed.resident);
    return status;
}

tunemul_status tm_workload_time(tm_workload *workload, tunemul_product *product,
                                const tm_strategy *strategy, const tm_threads *threads,
                                int64_t repeats, double stage_seconds[TUNEMUL_STAGES]) {
    memset(stage_seconds, 0, TUNEMUL_STAGES * sizeof *stage_seconds);
    for (int64_t i = 0; i < repeats; i++) {
        product->w = tm_workload_take(workload, weight_bytes(product));
        TM_TRY(tm_strategy_need(strategy) == TM_NEEDS_RESIDENCE
                   ? run_resident(workload, *product, strategy, threads, stage_seconds)
                   : run(workload, product, strategy, threads, stage_seconds));
    }
    for (int stage = 0; stage < TUNEMUL_STAGES; stage++) stage_seconds[stage] /= (double)repeats;
    return TUNEMUL_OK;
}

void tm_workload_free(tm_workload *workload) {
    tm_release(workload->pool.data);
    tm_release(workload->x.data);
    tm_release(workload->y.data);
    tm_release(workload->workspace.data);
}
