#include "profiler/engines/engine.h"

#include <inttypes.h>

#include "base/size.h"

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
