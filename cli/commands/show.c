// tunemul show: the choices that the store leads to.
#include <stdlib.h>

#include "cli/commands/command.h"
#include "cli/options/choices.h"
#include "cli/options/setup.h"
#include "cli/output/choice_tables.h"
#include "cli/output/message.h"

static void find_stored_shapes(const tm_tuner *tuner, const cli_options *options,
                               cli_shapes *shapes) {
    shapes->items = cli_allocate(tuner->timings.count * sizeof *shapes->items);
    for (size_t i = 0; i < tuner->timings.count; i++) {
        const tunemul_shape shape = tuner->timings.items[i].shape;
        if (cli_flags_allow(options, shape)) shapes->items[shapes->count++] = shape;
    }
}

static void advise(const tm_tuner *tuner, const cli_shapes *shapes) {
    size_t untuned = 0;
    for (size_t i = 0; i < shapes->count; i++)
        untuned += cli_measured_batch(tuner, shapes->items[i]) == 0;
    if (tuner->timings.count == 0 && !tuner->table.is_complete &&
        tm_same_settings(&tuner->table.core, &tuner->untuned_core))
        cli_say("nothing is tuned on this machine yet; run 'tunemul tune MODEL'");
    else if (untuned > 0)
        cli_say("%zu of %zu shapes are untuned; 'tunemul tune' measures them", untuned,
                shapes->count);
}

static void note_other_threads(const json_t *shapes) {
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(shapes); i++)
        count += json_object_get(json_array_get(shapes, i), "measured_threads") != NULL;
    if (count > 0)
        cli_say("%zu of %zu shapes were measured with another thread count; their choices are "
                "used, and their times are rough",
                count, json_array_size(shapes));
}

static int run_show(const cli_options *options) {
    const bool named = options->model || (options->type_count > 0 && options->side_count > 0);
    cli_shapes shapes = {0};
    tunemul_context *context = NULL;
    tunemul_status status = named ? cli_find_shapes(options, &shapes) : TUNEMUL_OK;
    if (status == TUNEMUL_OK) status = cli_open_store(options, &context);
    if (status == TUNEMUL_OK) {
        if (!named) find_stored_shapes(&context->tuner, options, &shapes);
        advise(&context->tuner, &shapes);
        json_t *document = cli_describe_tuner(&context->tuner, &shapes, options);
        note_other_threads(json_object_get(document, "shapes"));
        cli_print_choices(document, options);
        json_decref(document);
    }
    const int exit_status = cli_finish(status);
    tunemul_destroy(context);
    free(shapes.items);
    return exit_status;
}

const cli_command cli_show_command = {
    .name = "show",
    .summary = "Show the chosen strategies and their estimated times",
    .usage = "tunemul show [MODEL] [OPTIONS]\n",
    .description = "Measures nothing. Without a MODEL it shows what the store holds for this\n"
                   "machine. JSON also has the measured time of every stage.\n",
    .examples = "tunemul show\n"
                "tunemul show model.gguf --batch 1,24,512\n"
                "tunemul show --type q4_K -o csv\n",
    .accepts = CLI_TAKES_MODEL | CLI_TAKES_TYPE | CLI_TAKES_SHAPE | CLI_TAKES_BATCH |
               CLI_TAKES_THREADS | CLI_TAKES_STORE | CLI_TAKES_FORMAT,
    .run = run_show,
};
