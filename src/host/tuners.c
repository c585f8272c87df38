#include "host/tuners.h"

#include "api/context.h"
#include "base/process.h"
#include "base/threads.h"
#include "host/host.h"

static tm_lock lock = TM_UNLOCKED;
static tunemul_context *contexts[TM_MAX_THREADS + 1];

// A driver is loaded into the host only if the store says that its device wins somewhere.
static tunemul_status wake_devices(tunemul_context *context) {
    static bool is_missing[TM_BACKEND_COUNT];
    tm_backend_state *states = context->backends;
    for (int i = TM_FIRST_DEVICE; i < TM_BACKEND_COUNT; i++) states[i].asleep = !is_missing[i];
    const tunemul_status status = tm_context_wake_measured(context, true);
    for (int i = TM_FIRST_DEVICE; i < TM_BACKEND_COUNT; i++)
        is_missing[i] = !states[i].asleep && !states[i].available;
    return status == TUNEMUL_UNSUPPORTED ? TUNEMUL_OK : status;
}

static tunemul_context *create(int threads) {
    // A BLAS would bring a second pool of threads into the host, so its strategies are never used.
    const char *backends = tm_setting(NULL, "TUNEMUL_BACKENDS");
    const tunemul_options options = {.struct_size = sizeof options,
                                     .threads = threads,
                                     .backends = backends ? backends : "cpu",
                                     // The first context has already said what is wrong.
                                     .log = contexts[0] ? NULL : host_write_log};
    tunemul_context *context;
    if (tunemul_create(&options, &context) != TUNEMUL_OK) return NULL;
    context->tuner.logger = host.logger; // for a device that fails later
    if (tm_tuner_borrow(&context->tuner) != TUNEMUL_OK ||
        (!backends && wake_devices(context) != TUNEMUL_OK)) {
        tunemul_destroy(context);
        return NULL;
    }
    if (threads > 0)
        tm_log(&host.logger, TUNEMUL_LOG_INFO, "%zu shapes are tuned for %d threads",
               context->tuner.timings.count, threads);
    return context;
}

const tm_tuner *tuner_for(int threads) {
    threads = (int)tm_clamp(threads, 0, TM_MAX_THREADS);
    tm_lock_take(&lock);
    if (!contexts[threads]) contexts[threads] = create(threads);
    const tunemul_context *context = contexts[threads];
    tm_lock_release(&lock);
    return context ? &context->tuner : NULL;
}
