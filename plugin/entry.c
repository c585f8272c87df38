// The two functions that ggml looks for in a backend's library.
#include <pthread.h>

#include "device.h"
#include "layout.h"
#include "policy.h"
#include "trial.h"

TUNEMUL_API int ggml_backend_score(void);
TUNEMUL_API gg_registry *ggml_backend_init(void);

static const int64_t oldest_tested = TM_GGML_VERSION(0, 9, 4);
static const int64_t newest_tested = TM_GGML_VERSION(0, 21, 0);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool decided, accepted;

static tunemul_status open_plugin(const void *caller) {
    TM_TRY(host_bind(caller));
    host.cpu = host.ggml.backend_dev_by_type(GG_DEVICE_CPU);
    if (!host.cpu) return TM_FAIL(TUNEMUL_UNSUPPORTED, "ggml's CPU backend must be loaded first");
    host.build = tm_ggml_describe(&host.ggml);
    // Builds from before ggml had releases are numbered 0.0.N.
    if (host.build.version != 0 && host.build.version < oldest_tested)
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "ggml %s is older than 0.9.4", host.ggml.version());
    TM_TRY(host_bind_openmp());
    TM_TRY(policy_open());
    if ((host.build.version == 0 || host.build.version > newest_tested) &&
        trial_run() != TUNEMUL_OK)
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "ggml %s is newer than this plug-in, and %s",
                       host.ggml.version(), tunemul_last_error());
    TM_TRY(layout_discover());
    device_build();
    return TUNEMUL_OK;
}

// A process may hold several ggmls, of which we serve the first that asks.
static bool serves(const void *caller) {
    pthread_mutex_lock(&lock);
    if (!decided) {
        host.logger = tm_logger_make(host_write_log, NULL);
        accepted = open_plugin(caller) == TUNEMUL_OK;
        if (accepted) tm_log(&host.logger, TUNEMUL_LOG_INFO, "in use on %s", host.build.name);
        else tm_log(&host.logger, TUNEMUL_LOG_WARNING, "not in use: %s", tunemul_last_error());
        decided = true;
    }
    pthread_mutex_unlock(&lock);
    return accepted && host_object(caller) == host.handle;
}

int ggml_backend_score(void) { return serves(__builtin_return_address(0)); }

gg_registry *ggml_backend_init(void) {
    return serves(__builtin_return_address(0)) ? device_registry() : NULL;
}
