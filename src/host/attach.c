#include "host/attach.h"

#include "base/libraries.h"
#include "base/process.h"
#include "base/threads.h"
#include "host/layout.h"
#include "host/policy.h"
#include "host/stand_in.h"
#include "host/trial.h"

static const int64_t oldest_tested = TM_GGML_VERSION(0, 9, 4);
static const int64_t first_untested = TM_GGML_VERSION(1, 1, 0);

static tm_lock lock = TM_UNLOCKED;

// With the lock held.
static void open_log(void) {
    if (host.logger.write) return;
    host.logger = tm_logger_make(host_write_log, NULL);
    // ggml unloads a library between asking for its score and using it.
    (void)tm_library_around(&host);
}

void attach_decline(const char *cause) {
    static bool has_said;
    tm_lock_take(&lock);
    open_log();
    if (!has_said) tm_log(&host.logger, TUNEMUL_LOG_WARNING, "inactive: %s", cause);
    has_said = true;
    tm_lock_release(&lock);
}

bool attach_bind(void *library) {
    static bool is_bound;
    tm_lock_take(&lock);
    open_log();
    const bool is_first = !host.handle;
    if (is_first) is_bound = host_bind(library) == TUNEMUL_OK;
    tm_lock_release(&lock);
    if (is_first && !is_bound) {
        tm_set_error("%s; use llama.cpp with shared libraries and ggml 0.9.4 or later",
                     tunemul_last_error());
        attach_decline(tunemul_last_error());
    }
    return is_bound && library == host.handle;
}

static tunemul_status stand_in(gg_registry *cpu) {
    if (tm_setting(NULL, "TUNEMUL_DISABLE"))
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "TUNEMUL_DISABLE is set");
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
    if (host.api.is_tested && tm_setting(NULL, "TUNEMUL_TRIAL")) TM_TRY(trial_run());
    TM_TRY(layout_discover());
    stand_in_install(host.backend_dev_count && host.backend_dev_get);
    tm_log(&host.logger, TUNEMUL_LOG_WARNING, "active: %s kernels in ggml %s",
           tm_isa_name(policy_isa()), name);
    return TUNEMUL_OK;
}

bool attach_to(gg_registry *cpu) {
    static atomic_flag has_tried = ATOMIC_FLAG_INIT;
    if (!cpu) {
        attach_decline("ggml has no CPU backend yet; load its backends first");
        return false;
    }
    // No lock is held, since asking the host about the backend may bring us here again.
    if (!atomic_flag_test_and_set(&has_tried) && !stand_in_is_installed(cpu) &&
        stand_in(cpu) != TUNEMUL_OK)
        attach_decline(tunemul_last_error());
    return stand_in_is_installed(cpu);
}
