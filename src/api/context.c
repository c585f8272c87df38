#include "api/context.h"

#include <stdlib.h>

#include "base/process.h"
#include "base/structs.h"

const char *tunemul_version(void) { return TUNEMUL_VERSION; }

static tunemul_status open_context(const tunemul_options *options, tunemul_context *context) {
    tm_tuner *tuner = &context->tuner;
    tuner->logger = tm_logger_make(options->log, options->user);
    TM_TRY(tm_store_locate(options->store, tuner->store));
    TM_TRY(tm_machine_detect(options->threads, tm_setting(options->isa, "TUNEMUL_ISA"),
                             &tuner->machine));
    tuner->threads =
        (tm_threads){options->parallel_for, options->user, tm_machine_threads(&tuner->machine)};
    TM_TRY(tm_backends_open(&tuner->machine, tm_setting(options->backends, "TUNEMUL_BACKENDS"),
                            &tuner->logger, context->backends, &tuner->strategies));
    tm_context_warn_of_missing_devices(context);
    tm_tuner_start_table(tuner);
    tuner->fingerprint = tm_fingerprint(&tuner->machine, context->backends);
    if (!tuner->fingerprint) return TM_OUT_OF_MEMORY();

    if (tm_tuner_load(tuner) != TUNEMUL_OK)
        tm_log(&tuner->logger, TUNEMUL_LOG_WARNING, "%s; using untuned choices",
               tunemul_last_error());
    const tunemul_status woken = tm_context_wake_measured(context, true);
    if (woken != TUNEMUL_UNSUPPORTED) TM_TRY(woken);
    tm_log(&tuner->logger, TUNEMUL_LOG_INFO, "%s, %s, %d threads; %zu shapes tuned in '%s'",
           tuner->machine.topology.cpu, tm_isa_name(tuner->machine.isa), tuner->threads.team,
           tuner->timings.count, tuner->store);
    return tuner->selector.slots ? TUNEMUL_OK : tm_tuner_refresh(tuner);
}

tunemul_status tunemul_create(const tunemul_options *options, tunemul_context **context) {
    if (!context) return TM_FAIL(TUNEMUL_INVALID, "there is nowhere to put the context");
    *context = NULL;
    tunemul_options own = {0};
    if (options) TM_TRY(TM_READ_STRUCT(&own, options));
    tunemul_context *created = calloc(1, sizeof *created);
    if (!created) return TM_OUT_OF_MEMORY();
    tm_lock_init(&created->workspaces.lock);
    tm_lock_init(&created->gemm_buffers.lock);
    const tunemul_status status = open_context(&own, created);
    if (status == TUNEMUL_OK) *context = created;
    else tunemul_destroy(created);
    return status;
}

void tunemul_destroy(tunemul_context *context) {
    if (!context) return;
    tm_workspaces_free(&context->workspaces);
    tm_workspaces_free(&context->gemm_buffers);
    tm_tuner_free(&context->tuner);
    tm_backends_close(context->backends);
    free(context);
}
