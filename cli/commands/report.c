// tunemul report: the comparisons, the prediction, the store's curves and the profile, as one page.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/paths.h"
#include "cli/commands/command.h"
#include "cli/options/setup.h"
#include "cli/options/shapes.h"
#include "cli/options/subject.h"
#include "cli/output/message.h"
#include "cli/output/page/bars.h"
#include "cli/output/page/curves.h"
#include "cli/output/page/html.h"
#include "cli/output/page/roofline.h"
#include "cli/output/prediction.h"
#include "cli/output/profile_tables.h"
#include "cli/output/save.h"
#include "cli/output/speeds.h"

static void put_comparisons(const tm_tuner *tuner, const char *model) {
    json_t *comparisons = cli_load_comparisons(tuner->store, tuner->machine.topology.cpu, model);
    page_element("h2", "Without tunemul and with it");
    if (json_array_size(comparisons) == 0)
        page_element("p", "To measure it on your llama.cpp, run 'tunemul compare MODEL' first.");
    for (size_t i = 0; i < json_array_size(comparisons); i++) {
        const json_t *comparison = json_array_get(comparisons, i);
        const json_t *results = json_object_get(comparison, "results");
        cli_print_comparison(comparison, CLI_HTML);
        page_markup("<div class=\"charts comparison\">\n");
        for (size_t j = 0; j < json_array_size(results); j++) page_bars(json_array_get(results, j));
        page_markup("</div>\n");
    }
    json_decref(comparisons);
}

// A model that cannot be predicted still has its other sections.
static void put_prediction(const cli_subject *subject, const cli_options *options) {
    json_t *document;
    page_element("h2", "Prediction");
    if (!options->model) {
        page_element("p", "Name a model to get one: tunemul report MODEL --save FILE");
    } else if (cli_predict(subject->profile->nodes, &subject->model, options, &document) !=
               TUNEMUL_OK) {
        cli_say("no prediction: %s", tunemul_last_error());
        page_element("p", "There is none: %s.", tunemul_last_error());
    } else {
        cli_print_prediction(document, CLI_HTML);
        const json_t *warnings = json_object_get(document, "warnings");
        for (size_t i = 0; i < json_array_size(warnings); i++)
            page_element("p", "Warning: %s.", json_string_value(json_array_get(warnings, i)));
        json_decref(document);
    }
}

static void put_strategies(const tm_tuner *tuner, const cli_shapes *shapes) {
    size_t untuned = 0;
    for (size_t i = 0; i < shapes->count; i++)
        untuned += !page_has_curves(&tuner->selector, shapes->items[i]);
    page_element("h2", "Strategies");
    if (untuned < shapes->count)
        page_element(
            "p",
            "Measured on %s. A coloured strategy is chosen at some batch, and a dashed line is a "
            "crossover: the first batch of another choice. A clear loser's line ends early.",
            tuner->machine.topology.cpu);
    page_markup("<div class=\"charts\" id=\"strategies\">\n");
    for (size_t i = 0; i < shapes->count; i++)
        if (page_has_curves(&tuner->selector, shapes->items[i]))
            page_curves(&tuner->selector, shapes->items[i]);
    page_markup("</div>\n");
    char advice[TM_TEXT_BYTES] = "nothing is tuned";
    if (untuned > 0)
        snprintf(advice, sizeof advice, "%zu of %zu shapes are untuned", untuned, shapes->count);
    else if (shapes->count > 0) return;
    cli_say("%s; for their charts, run 'tunemul tune MODEL' first", advice);
    page_element("p", "On this machine %s. For their charts, run 'tunemul tune MODEL' first.",
                 advice);
}

static void put_rooflines(const tm_node *node) {
    page_element("h2", "Roofline");
    page_element(
        "p",
        "A dot is one type at one batch. Under the slope it waits for memory, and under the flat "
        "part for arithmetic. Point at it for its name.");
    bool has_any = false;
    page_markup("<div class=\"charts\" id=\"rooflines\">\n");
    for (size_t i = 0; i < node->device_count; i++)
        has_any |= page_roofline(node, &node->devices[i]);
    page_markup("</div>\n");
    if (!has_any) page_element("p", "The profile has no rates of matmuls.");
}

static tunemul_status save_page(const cli_subject *subject, const tm_tuner *tuner,
                                const cli_shapes *shapes, const cli_options *options) {
    const char *name = json_string_value(json_object_get(subject->model.metadata, "general.name"));
    if (!name && options->model) name = tm_base_name(options->model);
    char title[TM_PATH_BYTES];
    snprintf(title, sizeof title, "%s on %s", name ? name : "tunemul",
             subject->profile->nodes[0].name);
    page_begin(title);
    put_comparisons(tuner, options->model);
    put_prediction(subject, options);
    put_strategies(tuner, shapes);
    put_rooflines(subject->profile->nodes);
    page_element("h2", "Profile");
    cli_print_profile(subject->profile, CLI_HTML);
    page_element("p", "Written by tunemul %s.", tunemul_version());
    char *page = page_end();
    const tunemul_status status = cli_save(options->save, page);
    free(page);
    return status;
}

static void find_shapes(const cli_subject *subject, const tm_tuner *tuner, cli_shapes *shapes) {
    const tm_model *model = &subject->model;
    shapes->items =
        cli_allocate((model->shape_count + tuner->timings.count) * sizeof *shapes->items);
    for (size_t i = 0; i < model->shape_count; i++)
        if (tm_type_find(model->shapes[i].shape.type))
            shapes->items[shapes->count++] = model->shapes[i].shape;
    for (size_t i = 0; !model->metadata && i < tuner->timings.count; i++)
        shapes->items[shapes->count++] = tuner->timings.items[i].shape;
}

// "report --save model.gguf" is an easy slip.
static tunemul_status check_target(const char *path) {
    if (!path || strcmp(path, "-") == 0)
        return TM_FAIL(TUNEMUL_INVALID, "name the page with --save FILE.html");
    TM_TRY(cli_check_saving(path));
    if (!cli_replaces_content(path) || tm_ends_with(path, ".html") || tm_ends_with(path, ".htm"))
        return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_INVALID,
                   "%s exists, and --save replaces only a file whose name ends in .html", path);
}

static int run_report(const cli_options *options) {
    cli_subject subject = {0};
    cli_shapes shapes = {0};
    tunemul_context *context = NULL;
    tunemul_status status = check_target(options->save);
    if (status == TUNEMUL_OK) status = cli_open_store(options, &context);
    if (status == TUNEMUL_OK) status = cli_open_subject(options, true, &subject);
    if (status == TUNEMUL_OK) {
        find_shapes(&subject, &context->tuner, &shapes);
        status = save_page(&subject, &context->tuner, &shapes, options);
    }
    if (status == TUNEMUL_OK) cli_say("wrote %s", options->save);
    const int exit_status = cli_finish(status);
    tunemul_destroy(context);
    cli_close_subject(&subject);
    free(shapes.items);
    return exit_status;
}

const cli_command cli_report_command = {
    .name = "report",
    .summary = "Write a page of charts, the profile and the prediction",
    .usage = "tunemul report [MODEL] --save FILE.html [OPTIONS]\n",
    .description =
        "The page needs no other file and no network. It draws what 'compare' and 'tune' have\n"
        "stored for the model or, without one, for any. The machine is profiled unless\n"
        "--profile is given.\n",
    .examples = "tunemul tune model.gguf && tunemul report model.gguf --save report.html\n"
                "tunemul report --profile desktop.json --save report.html\n",
    .accepts = CLI_TAKES_MODEL | CLI_TAKES_SAVE | CLI_TAKES_PROFILE | CLI_TAKES_REQUEST |
               CLI_TAKES_GGML | CLI_TAKES_PASSES | CLI_TAKES_THREADS | CLI_TAKES_STORE,
    .run = run_report,
};
