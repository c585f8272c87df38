#include "tuners.h"

#include <pthread.h>

#include "api/context.h"
#include "host.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static tunemul_context *contexts[TM_MAX_THREADS + 1];

static tunemul_context *create(int threads) {
    // A BLAS would bring a second pool of threads into the host, so it has to be asked for.
    const char *backends = tm_setting(NULL, "TUNEMUL_BACKENDS");
    const tunemul_options options = {.struct_size = sizeof options,
                                     .threads = threads,
                                     .backends = backends ? backends : "cpu",
                                     // The first context has already said what is wrong.
                                     .log = contexts[0] ? NULL : host_write_log};
    tunemul_context *context;
    if (tunemul_create(&options, &context) != TUNEMUL_OK) return NULL;
    if (tm_tuner_borrow(&context->tuner) != TUNEMUL_OK) {
        tunemul_destroy(context);
        return NULL;
    }
    if (contexts[0] && contexts[0]->tuner.timings.count > 0 && context->tuner.timings.count == 0)
        tm_log(&host.logger, TUNEMUL_LOG_WARNING,
               "nothing is tuned for %d threads; to tune for them: tunemul tune MODEL -t %d",
               threads, threads);
    else if (threads > 0)
        tm_log(&host.logger, TUNEMUL_LOG_INFO, "%zu shapes are tuned for %d threads",
               context->tuner.timings.count, threads);
    return context;
}

const tm_tuner *tuner_for(int threads) {
    threads = (int)tm_clamp(threads, 0, TM_MAX_THREADS);
    pthread_mutex_lock(&lock);
    if (!contexts[threads]) contexts[threads] = create(threads);
    const tunemul_context *context = contexts[threads];
    pthread_mutex_unlock(&lock);
    return context ? &context->tuner : NULL;
}
