// tunemul tune: measure what the store lacks, find llama.cpp's flags, and say what was gained.
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/paths.h"
#include "cli/commands/command.h"
#include "cli/commands/ggml_comparison.h"
#include "cli/llama/tuning.h"
#include "cli/options/setup.h"
#include "cli/output/choice_tables.h"
#include "cli/output/message.h"
#include "ggml/build.h"
#include "kernels/fast_types.h"
#include "machine/waiting.h"
#include "search/search.h"

// These options narrow the work down, so they leave the machine's settings alone.
static const cli_accepts only_for_shapes =
    CLI_TAKES_TYPE | CLI_TAKES_SHAPE | CLI_TAKES_MAX_BATCH | CLI_TAKES_PASSES;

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

// The budget's end, which waits while a device compiles.
static double deadline_of(const tm_tuner *tuner, const cli_options *options, double start) {
    return options->budget_seconds > 0 ? start + options->budget_seconds + tuner->compile_seconds
                                       : INFINITY;
}

static tunemul_tune_options settings_of(const cli_options *options) {
    return (tunemul_tune_options){.struct_size = sizeof(tunemul_tune_options),
                                  .effort = options->effort,
                                  .force = options->force,
                                  .max_batch = options->max_batch,
                                  .passes = options->passes,
                                  .budget_seconds = options->budget_seconds,
                                  .backends = cli_backends(options)};
}

static bool on_machine_progress(void *user, size_t index, int64_t batch, double fraction_done) {
    (void)user, (void)index, (void)batch;
    cli_progress(fraction_done, "this machine's settings");
    return !cli_interrupted();
}

static tunemul_status tune_machine(tm_tuner *tuner, const cli_options *options) {
    tunemul_tune_options settings = settings_of(options);
    settings.progress = on_machine_progress;
    if (options->model) settings.budget_seconds /= 2; // the rest is the model's
    const double start = tm_now();
    tm_search_outcome outcome;
    const tunemul_status status = tm_tune_machine(tuner, &settings, &outcome);
    if (status != TUNEMUL_OK) return status == TUNEMUL_INTERRUPTED ? TUNEMUL_OK : status;
    if (outcome == TM_SEARCH_DONE) cli_say("tuned the machine in %.0f s", tm_now() - start);
    else if (outcome == TM_SEARCH_CUT_SHORT)
        cli_say("the budget ran out before the machine was tuned; run again to go on");
    else if (outcome == TM_SEARCH_DISTURBED)
        cli_say("warning: other programs disturbed the tuning of the machine; tune again when it "
                "is idle");
    else if (!options->model)
        cli_say("%s", outcome == TM_SEARCH_KNOWN
                          ? "the machine is already tuned; --force tunes it again"
                          : "there are no settings to tune without our vector kernels");
    return TUNEMUL_OK;
}

// `began` is when the budget did.
static tunemul_status tune_shapes(tunemul_context *context, const cli_shapes *shapes,
                                  const cli_options *options, double began) {
    name_types_without_kernels(shapes);
    watch watch = {.shapes = shapes};
    tunemul_tune_options settings = settings_of(options);
    settings.progress = on_progress;
    settings.user = &watch;
    if (options->budget_seconds > 0)
        settings.budget_seconds = fmax(1e-9, options->budget_seconds - (tm_now() - began));
    const int team = context->tuner.threads.team;
    const double start = tm_now(), waited = tm_seconds_waited(team);
    tunemul_status status = tunemul_tune(context, shapes->items, shapes->count, &settings);
    if (status != TUNEMUL_OK && status != TUNEMUL_INTERRUPTED) return status;
    if (!cli_interrupted())
        summarize(&watch, tm_now() - start, deadline_of(&context->tuner, options, began) - start);
    warn_if_busy(tm_now() - start, tm_seconds_waited(team) - waited);
    return TUNEMUL_OK;
}

// The llama.cpp that a run is for, if any.
typedef struct target {
    bool has_programs, has_kernels;
    llama_runner programs;
    tm_peer kernels; // to compare ours with
} target;

// Options that narrow the work down, or name another build, ask for no flags.
static bool may_use_path(const cli_options *options) {
    return options->model && tm_file_exists(options->model) && options->format != CLI_CSV &&
           !(options->given &
             (CLI_TAKES_TYPE | CLI_TAKES_SHAPE | CLI_TAKES_BACKEND | CLI_TAKES_GGML));
}

// Trouble with a llama.cpp that the user did not name is only a warning.
static tunemul_status excuse_path(const cli_options *options, tunemul_status status) {
    if (status == TUNEMUL_OK || status == TUNEMUL_INTERRUPTED || options->llama_folder)
        return status;
    cli_say("warning: %s; tuning without llama.cpp", tunemul_last_error());
    return TUNEMUL_OK;
}

static tunemul_status open_programs(const tm_tuner *tuner, const cli_options *options,
                                    target *target) {
    if (!options->llama_folder && !(may_use_path(options) && llama_is_on_path())) return TUNEMUL_OK;
    const tunemul_status status = llama_open(options, tuner->store, &target->programs);
    target->has_programs = status == TUNEMUL_OK;
    return excuse_path(options, status);
}

// The plug-in leaves its dense weights to a build for AMX or Arm, until they have been compared.
static tunemul_status open_kernels(const tm_tuner *tuner, const cli_options *options,
                                   target *target) {
    const int threads = tuner->threads.team;
    target->has_kernels = options->peer_folder != NULL;
    if (options->peer_folder) return cli_open_host(options->peer_folder, threads, &target->kernels);
    char folder[TM_PATH_BYTES];
    if (!target->has_programs || !tm_real_path(target->programs.bench, folder)) return TUNEMUL_OK;
    tm_cut_base_name(folder);
    if (cli_open_host(folder, threads, &target->kernels) == TUNEMUL_OK) {
        const tm_ggml_build build = tm_ggml_describe(&target->kernels.ggml);
        target->has_kernels = tm_ggml_unmatched_isa(&build, tuner->machine.isa) != NULL;
    } else {
        cli_say("llama.cpp's kernels were not compared with ours; --ggml DIR names its libraries");
    }
    return TUNEMUL_OK;
}

static tunemul_status tune(tunemul_context *context, const cli_shapes *shapes,
                           const cli_options *options, target *target) {
    tm_tuner *tuner = &context->tuner;
    if (tuner->store[0] == '\0')
        return TM_FAIL(TUNEMUL_IO, "there is nowhere to keep the store: give --store FILE, or set "
                                   "TUNEMUL_STORE, XDG_CACHE_HOME or HOME");
    TM_TRY(open_programs(tuner, options, target));
    TM_TRY(open_kernels(tuner, options, target));
    const double start = tm_now();
    if (!(options->given & only_for_shapes)) TM_TRY(tune_machine(tuner, options));
    if (shapes->count > 0 && !cli_interrupted())
        TM_TRY(tune_shapes(context, shapes, options, start));
    const double deadline = deadline_of(tuner, options, start);
    if (target->has_kernels && !cli_interrupted())
        TM_TRY(cli_compare_with_ggml(tuner, &target->kernels, shapes, options, deadline));
    // The store rounds times, and later runs will choose by those.
    TM_TRY(tm_tuner_load(tuner));
    json_t *document = cli_describe_tuner(tuner, shapes, options);
    tunemul_status status = TUNEMUL_OK;
    target->programs.deadline = isfinite(deadline) ? deadline : 0;
    if (target->has_programs && !cli_interrupted())
        status =
            excuse_path(options, llama_tune(&target->programs, &tuner->machine, options, document));
    cli_print_changes(document, options->format);
    if (options->format != CLI_JSON && options->format != CLI_CSV)
        llama_print_tuning(document, options->format);
    json_decref(document);
    if (!cli_interrupted()) return status;
    return TM_FAIL(TUNEMUL_INTERRUPTED,
                   "interrupted; what was measured is kept, and another run goes on from there");
}

static int run_tune(const cli_options *options) {
    cli_catch_interrupts();
    cli_shapes shapes = {0};
    tunemul_context *context = NULL;
    target target = {0};
    const bool has_shapes = options->model || options->given & (only_for_shapes | CLI_TAKES_GGML);
    tunemul_status status = has_shapes ? cli_find_shapes(options, &shapes) : TUNEMUL_OK;
    if (status == TUNEMUL_OK) status = cli_open_store(options, &context);
    if (status == TUNEMUL_OK) status = tune(context, &shapes, options, &target);
    tm_peer_close(&target.kernels);
    const int exit_status = cli_finish(status);
    tunemul_destroy(context);
    free(shapes.items);
    return exit_status;
}

const cli_command cli_tune_command = {
    .name = "tune",
    .summary = "Tune this machine for a model, and find llama.cpp's fastest flags",
    .usage = "tunemul tune [MODEL] [--llama DIR] [OPTIONS]\n"
             "tunemul tune --type LIST --shape NxK,... [OPTIONS]\n",
    .description =
        "Tunes the kernels' settings, once for a machine, and then the model's matmuls.\n"
        "It measures what the store lacks, and prints what changed. With a llama.cpp, in\n"
        "--llama or on the PATH, it also times -t, -tb, -ub, -b, -fa and the choice of\n"
        "cores, and ends with the gain and the llama-server command to paste.\n"
        "Run it on an idle machine. Ctrl-C keeps what was measured.\n",
    .examples = "tunemul tune model.gguf --llama llama.cpp/build/bin\n"
                "tunemul tune llama-7b:q4_0 --effort quick --budget 10\n"
                "tunemul tune --type q4_K,q6_K --shape 4096x4096,11008x4096 --backend cpu\n",
    .accepts = CLI_TAKES_MODEL | CLI_TAKES_TYPE | CLI_TAKES_SHAPE | CLI_TAKES_EFFORT |
               CLI_TAKES_BUDGET | CLI_TAKES_MAX_BATCH | CLI_TAKES_PASSES | CLI_TAKES_BACKEND |
               CLI_TAKES_FORCE | CLI_TAKES_LLAMA | CLI_TAKES_GGML | CLI_TAKES_THREADS |
               CLI_TAKES_STORE | CLI_TAKES_FORMAT,
    .run = run_tune,
};
