// tunemul tune: measure what the store lacks, and say what wins.
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "backends/cpu/fast_types.h"
#include "base/clock.h"
#include "choice_tables.h"
#include "command.h"
#include "compare.h"
#include "machine/waiting.h"
#include "message.h"
#include "setup.h"

typedef struct watch {
    const cli_shapes *shapes;
    size_t started, latest; // how many shapes needed measuring, and the index of the last
} watch;

static bool on_progress(void *user, size_t index, int64_t batch, double fraction_done) {
    watch *watch = user;
    watch->started += watch->started == 0 || index != watch->latest;
    watch->latest = index;
    const tunemul_shape shape = watch->shapes->items[index];
    cli_progress(fraction_done, "%s %" PRId64 "x%" PRId64 ", batch %" PRId64,
                 tunemul_type_name(shape.type), shape.n, shape.k, batch);
    return !cli_interrupted();
}

static void summarize(const watch *watch, double seconds, double budget_seconds) {
    if (watch->started == 0)
        cli_say("the store already holds every shape; --force measures them again");
    else if (seconds >= budget_seconds)
        cli_say("the budget ran out at shape %zu of %zu; run again to go on", watch->latest + 1,
                watch->shapes->count);
    else
        cli_say("measured %zu of %zu shapes in %.1f s%s", watch->started, watch->shapes->count,
                seconds, watch->started < watch->shapes->count ? "; the store held the rest" : "");
}

static void warn_if_busy(double seconds, double seconds_waited) {
    if (tm_was_busy(seconds, seconds_waited))
        cli_say(
            "warning: other work kept our threads waiting for %.1f s, so some wins could not be "
            "told from noise; tune again with --force when the machine is idle",
            seconds_waited);
}

static void name_types_without_kernels(const cli_shapes *shapes) {
    for (const tm_type *const *type = tm_types; *type; type++) {
        bool is_there = false;
        for (size_t i = 0; i < shapes->count; i++) is_there |= shapes->items[i].type == (*type)->id;
        if (is_there && !tm_has_fast_kernels((*type)->id))
            cli_say("the plug-in leaves %s to llama.cpp, since we have no fast kernels for it; its "
                    "times serve only the library",
                    (*type)->name);
    }
}

static tunemul_status tune(tunemul_context *context, const cli_shapes *shapes,
                           const cli_options *options, const tm_peer *host) {
    if (context->tuner.store[0] == '\0')
        return TM_FAIL(TUNEMUL_IO, "there is nowhere to keep the store: give --store FILE, or set "
                                   "TUNEMUL_STORE, XDG_CACHE_HOME or HOME");
    name_types_without_kernels(shapes);
    watch watch = {.shapes = shapes};
    const tunemul_tune_options settings = {.struct_size = sizeof settings,
                                           .effort = options->effort,
                                           .force = options->force,
                                           .max_batch = options->max_batch,
                                           .passes = options->passes,
                                           .budget_seconds = options->budget_seconds,
                                           .backends = cli_backends(options),
                                           .progress = on_progress,
                                           .user = &watch};
    const int team = context->tuner.threads.team;
    const double start = tm_now(), waited = tm_seconds_waited(team);
    tunemul_status status = tunemul_tune(context, shapes->items, shapes->count, &settings);
    if (status != TUNEMUL_OK && status != TUNEMUL_INTERRUPTED) return status;
    const double budget_seconds = options->budget_seconds > 0
                                      ? options->budget_seconds + context->tuner.compile_seconds
                                      : INFINITY;
    if (!cli_interrupted()) summarize(&watch, tm_now() - start, budget_seconds);
    warn_if_busy(tm_now() - start, tm_seconds_waited(team) - waited);
    if (!cli_interrupted() && host) {
        status = cli_compare(&context->tuner, host, shapes, options, start + budget_seconds);
        if (status != TUNEMUL_OK) return status;
    }
    // The store rounds times, and later runs will choose by those.
    TM_TRY(tm_tuner_load(&context->tuner));
    cli_print_choices(&context->tuner, shapes, options, CLI_BY_RANGE);
    if (!cli_interrupted()) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_INTERRUPTED,
                   "interrupted; what was measured is kept, and another run goes on from there");
}

static int run_tune(const cli_options *options) {
    cli_catch_interrupts();
    cli_shapes shapes;
    tunemul_context *context = NULL;
    tunemul_status status = cli_find_shapes(options, &shapes);
    if (status == TUNEMUL_OK) status = cli_open_store(options, &context);
    tm_peer host = {0};
    if (status == TUNEMUL_OK && options->peer_folder)
        status = cli_open_host(options->peer_folder, context->tuner.threads.team, &host);
    if (status == TUNEMUL_OK)
        status = tune(context, &shapes, options, options->peer_folder ? &host : NULL);
    tm_peer_close(&host);
    const int exit_status = cli_finish(status);
    tunemul_destroy(context);
    free(shapes.items);
    return exit_status;
}

const cli_command cli_tune_command = {
    .name = "tune",
    .summary = "Measure the strategies for a model's shapes, and keep the times",
    .usage = "tunemul tune MODEL [OPTIONS]\n"
             "tunemul tune --type LIST --shape NxK,... [OPTIONS]\n",
    .description = "Prints which strategy wins at which batches, and by how much over the untuned\n"
                   "choice. Only what the store lacks is measured, the heaviest shape first.\n"
                   "Ctrl-C keeps what was measured. With --ggml, the plug-in then takes from that\n"
                   "build of llama.cpp just the weights and batches that it was faster on.\n",
    .examples = "tunemul tune model.gguf\n"
                "tunemul tune model.gguf --ggml llama.cpp/build/bin\n"
                "tunemul tune llama-7b:q4_0 --effort quick --budget 10\n"
                "tunemul tune --type q4_K,q6_K --shape 4096x4096,11008x4096 --backend cpu\n",
    .accepts = CLI_TAKES_MODEL | CLI_TAKES_TYPE | CLI_TAKES_SHAPE | CLI_TAKES_EFFORT |
               CLI_TAKES_BUDGET | CLI_TAKES_MAX_BATCH | CLI_TAKES_PASSES | CLI_TAKES_BACKEND |
               CLI_TAKES_FORCE | CLI_TAKES_GGML | CLI_TAKES_THREADS | CLI_TAKES_STORE |
               CLI_TAKES_FORMAT,
    .run = run_tune,
};
