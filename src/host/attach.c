#include "attach.h"

#include "base/libraries.h"
#include "base/threads.h"
#include "layout.h"
#include "policy.h"
#include "stand_in.h"
#include "trial.h"

static const int64_t oldest_tested = TM_GGML_VERSION(0, 9, 4);
static const int64_t first_untested = TM_GGML_VERSION(1, 1, 0);

static tm_lock lock = TM_UNLOCKED;

void attach_decline(const char *cause) {
    static atomic_flag has_said = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&has_said))
        tm_log(&host.logger, TUNEMUL_LOG_WARNING, "inactive: %s", cause);
}

bool attach_bind(const void *caller) {
    static bool has_tried, is_bound;
    tm_lock_take(&lock);
    if (!has_tried) {
        has_tried = true;
        host.logger = tm_logger_make(host_write_log, NULL);
        is_bound = host_bind(caller) == TUNEMUL_OK;
        if (!is_bound) {
            tm_set_error("%s; use llama.cpp with shared libraries and ggml 0.9.4 or later",
                         tunemul_last_error());
            attach_decline(tunemul_last_error());
        }
    }
    tm_lock_release(&lock);
    return is_bound && tm_library_around(caller) == host.handle;
}

static tunemul_status stand_in(gg_registry *cpu) {
    const char *name = host.api.ggml.version();
    TM_TRY(host_bind_cpu(cpu));
    // Builds from before ggml had releases are numbered 0.0.N, and some forks 0.0.0.
    const int64_t version = host.api.build.version;
    if (version != 0 && version < oldest_tested)
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "ggml %s is older than 0.9.4; update llama.cpp", name);
    host.api.is_tested = version != 0 && version < first_untested;
    TM_TRY(policy_open());
    if (!host.api.is_tested && trial_run() != TUNEMUL_OK)
        return TM_FAIL(TUNEMUL_UNSUPPORTED,
                       "ggml %s is newer than this plug-in, and %s; update tunemul", name,
                       tunemul_last_error());
    TM_TRY(layout_discover());
    stand_in_install(true);
    tm_log(&host.logger, TUNEMUL_LOG_WARNING, "active: %s kernels in ggml %s",
           tm_isa_name(policy_isa()), name);
    return TUNEMUL_OK;
}

void attach_to(gg_registry *cpu) {
    static atomic_flag has_tried = ATOMIC_FLAG_INIT;
    // No lock is held, since asking the host about the backend may bring us here again.
    if (atomic_flag_test_and_set(&has_tried) || stand_in_is_installed(cpu)) return;
    if (stand_in(cpu) != TUNEMUL_OK) attach_decline(tunemul_last_error());
}
