#include "cli/options/setup.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/process.h"
#include "cli/output/message.h"

enum { MISMATCHES_SHOWN = 8 };

static void write_log(void *user, tunemul_log_level level, const char *message) {
    (void)user;
    cli_say("%s%s", level == TUNEMUL_LOG_WARNING ? "warning: " : "", message);
}

tunemul_status cli_open_context(const cli_options *options, tunemul_context **context) {
    const tunemul_options settings = {.struct_size = sizeof settings,
                                      .threads = options->threads,
                                      .store = options->store,
                                      .log = write_log};
    TM_TRY(tunemul_create(&settings, context));
    TM_TRY(tm_tuner_borrow(&(*context)->tuner));
    if (!cli_backends(options)) return TUNEMUL_OK;
    TM_TRY(tm_context_wake(*context, options->backends));
    return tm_backends_check(options->backends, (*context)->backends,
                             &(*context)->tuner.strategies);
}

// Done before there is a context, which would warn and carry on.
static tunemul_status check_store(const char *given) {
    char path[TM_PATH_BYTES];
    TM_TRY(tm_store_locate(given, path));
    if (path[0] == '\0') return TUNEMUL_OK;
    json_t *document;
    const tunemul_status status = tm_store_open(path, &document);
    json_decref(document);
    if (status != TUNEMUL_DAMAGED && status != TUNEMUL_NEWER) return status;
    return TM_FAIL(status, "%s. It was left as it is: remove it, or name another with --store",
                   tunemul_last_error());
}

static void explain_mismatch(void *user, const char *message) {
    size_t *count = user;
    if (*count == 0) cli_say("the store has stale measurements, which are not used here:");
    if (++*count <= MISMATCHES_SHOWN) cli_say("  %s", message);
}

tunemul_status cli_open_store(const cli_options *options, tunemul_context **context) {
    *context = NULL;
    TM_TRY(check_store(options->store));
    TM_TRY(cli_open_context(options, context));
    // A device's times are shown even where it loses. One that is missing gets its warning here.
    tunemul_status status = tm_context_wake_measured(*context, false);
    if (status != TUNEMUL_UNSUPPORTED) TM_TRY(status);
    const tm_tuner *tuner = &(*context)->tuner;
    size_t mismatches = 0;
    status = tm_store_validate(tuner->store, tuner->fingerprint, &tuner->strategies,
                               (*context)->backends, true, explain_mismatch, &mismatches);
    if (mismatches > MISMATCHES_SHOWN) cli_say("  and %zu more", mismatches - MISMATCHES_SHOWN);
    return status == TUNEMUL_STALE || status == TUNEMUL_UNTUNED ? TUNEMUL_OK : status;
}

// When the first signal came, in whole seconds and never 0. Any thread may get a signal.
static atomic_long interrupted_at;

static void note_interrupt(int number) {
    (void)number;
    const long now = (long)tm_now();
    // Wrappers such as timeout pass one signal on twice, so only a later one means impatience.
    long first = 0;
    if (!atomic_compare_exchange_strong(&interrupted_at, &first, now + 1) && now > first)
        _Exit(CLI_INTERRUPTED);
}

void cli_catch_interrupts(void) { tm_catch_interrupts(note_interrupt); }

bool cli_interrupted(void) { return atomic_load(&interrupted_at) != 0; }
