#include "profiler/work.h"

#include <inttypes.h>

#include "base/size.h"

static int64_t matrices_of(const tm_work *work) {
    if (work->kind == TM_WORK_ATTENTION) return 2 * work->kv_heads;
    return work->kind == TM_WORK_EXPERTS ? TM_EXPERTS : 1;
}

int64_t tm_work_bytes(const tm_work *work) {
    return tm_mul(matrices_of(work) * work->n, tm_row_bytes(tm_type_find(work->type), work->k));
}

double tm_work_rate(const tm_work *work, double seconds) {
    enum { ELEMENTWISE_PASSES = 2 + 2 + 3 + 3 }; // over its rows, reading or writing
    const double nanoseconds = 1e9 * seconds / (double)work->repeats;
    const double multiplies = (double)work->batch * (double)work->n * (double)work->k;
    switch (work->kind) {
    case TM_WORK_PRODUCT: return 2 * multiplies / nanoseconds;
    case TM_WORK_EXPERTS: return 2 * TM_EXPERTS * multiplies / nanoseconds;
    case TM_WORK_ATTENTION: return 4 * (double)work->heads * multiplies / nanoseconds;
    case TM_WORK_ELEMENTWISE:
        return (double)(ELEMENTWISE_PASSES * work->batch * work->k) * sizeof(float) / nanoseconds;
    case TM_WORK_UPLOAD:
    case TM_WORK_READ: return (double)tm_work_bytes(work) / nanoseconds;
    default: return nanoseconds / 1000;
    }
}

tunemul_status tm_claim_copies(tm_probe_engine *engine, const tm_work *work, int64_t most_bytes,
                               int64_t *copies, int64_t *claimed_bytes) {
    enum { SHARES = 8 }; // so that later jobs find room too
    const int64_t bytes = tm_work_bytes(work);
    if (bytes > engine->spare_bytes)
        return TM_FAIL(TUNEMUL_NO_MEMORY,
                       "there is too little free memory for %" PRId64 " MiB more",
                       tm_ceil_div(bytes, 1 << 20));
    *copies = tm_clamp(tm_min(most_bytes, engine->spare_bytes / SHARES) / bytes, 1, work->repeats);
    *claimed_bytes = *copies * bytes;
    engine->spare_bytes -= *claimed_bytes;
    return TUNEMUL_OK;
}

int64_t tm_gpu_rotation_bytes(const tm_work *work) {
    return work->batch == 1 ? 4 * TM_MOST_WORK_BYTES : TM_MOST_WORK_BYTES;
}
