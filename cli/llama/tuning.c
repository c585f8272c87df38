#include "cli/llama/tuning.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/size.h"
#include "cli/llama/duel.h"
#include "cli/llama/search.h"
#include "cli/options/setup.h"
#include "cli/output/message.h"
#include "cli/output/speeds.h"

// The share of the time that the search leaves for measuring the gain.
static const double gain_share = 0.35;

static double allowed_seconds(const llama_runner *runner, tunemul_effort effort) {
    if (runner->deadline > 0) return runner->deadline - tm_now();
    return effort == TUNEMUL_QUICK ? 45 : effort == TUNEMUL_EXHAUSTIVE ? 900 : 140;
}

// One test in twenty is called slower by chance, so only a loss that is surely 2% is acted on.
static bool is_slower(const json_t *result) {
    return strcmp(json_string_value(json_object_get(result, "verdict")), "slower") == 0 &&
           json_number_value(json_object_get(result, "speedup_high")) < 0.98;
}

// The races picked their winners by these same times, so only new ones give a fair figure.
static tunemul_status measure_gain(const llama_search *search, const llama_test *test,
                                   const cli_options *options, double seconds, json_t *results) {
    json_t *usual = llama_bench_words(&search->usual, test);
    json_t *best = llama_bench_words(&search->best, test), *outcome = json_object();
    const llama_duel duel = {search->runner,
                             {{"untuned", LLAMA_UNTUNED, usual}, {"tuned", LLAMA_TUNED, best}},
                             options->passes,
                             seconds};
    const tunemul_status status = llama_run_duel(&duel, outcome, NULL);
    json_array_extend(results, json_object_get(outcome, "results"));
    json_decref(outcome);
    json_decref(best);
    json_decref(usual);
    return status;
}

static tunemul_status measure_gains(const llama_search *search, const cli_options *options,
                                    double seconds, json_t *results) {
    // Another -ub shows only on a prompt that is as long as the larger of the two.
    const int64_t ubatch = search->best.ubatch;
    const int64_t fewest = ubatch == LLAMA_USUAL_UBATCH
                               ? llama_test_lasting(search, true, seconds / 15, 32, ubatch).tokens
                               : tm_max(ubatch, LLAMA_USUAL_UBATCH);
    const llama_test prompt =
        llama_test_lasting(search, true, seconds / 35, fewest, LLAMA_USUAL_BATCH);
    const llama_test generation = llama_test_lasting(search, false, seconds / 50, 4, 64);
    json_array_clear(results);
    TM_TRY(measure_gain(search, &prompt, options, 0.4 * seconds, results));
    return measure_gain(search, &generation, options, 0.25 * seconds, results);
}

static tunemul_status find_and_measure(llama_search *search, const cli_options *options,
                                       double gain_seconds, json_t *results, json_t **flags) {
    TM_TRY(llama_search_flags(search));
    if (search->was_busy)
        cli_say("warning: other programs kept the processor busy, and flags that win then may lose "
                "later, so they were left alone; tune again when the machine is idle");
    for (;;) {
        json_decref(*flags);
        *flags = llama_server_words(&search->best, search->usual_threads);
        TM_TRY(measure_gains(search, options, gain_seconds, results));
        if (!is_slower(json_array_get(results, 0)) && !is_slower(json_array_get(results, 1)))
            return TUNEMUL_OK;
        json_t *usual = llama_server_words(&search->usual, search->usual_threads);
        const bool has_changes = !json_equal(usual, *flags);
        json_decref(usual);
        if (!has_changes) break;
        cli_say("the flags that had won were slower when measured again, so the defaults stay");
        search->best = search->usual;
    }
    cli_say("warning: llama.cpp was slower with the store than without; tune again with --force "
            "when the machine is idle");
    return TUNEMUL_OK;
}

static void describe(const llama_search *search, const cli_options *options, json_t *results,
                     json_t *flags, json_t *document) {
    json_object_set(document, "flags", flags);
    json_object_set(document, "prompt_speedup",
                    json_object_get(json_array_get(results, 0), "speedup"));
    json_object_set(document, "generation_speedup",
                    json_object_get(json_array_get(results, 1), "speedup"));
    json_object_set(document, "results", results);
    if (search->best.ubatch > LLAMA_USUAL_UBATCH)
        json_object_set_new(document, "ubatch_extra_bytes",
                            json_integer(tm_max(0, search->ubatch_extra_bytes)));
    json_object_set_new(document, "command",
                        llama_server_command(search->runner, options->store, flags));
}

tunemul_status llama_tune(const llama_runner *runner, const tm_machine *machine,
                          const cli_options *options, json_t *document) {
    const double start = tm_now(), seconds = allowed_seconds(runner, options->effort);
    tm_model model;
    llama_search search = {.runner = runner,
                           .machine = machine,
                           .model = &model,
                           .most_threads = options->threads,
                           .start = start,
                           .end = start + (1 - gain_share) * seconds};
    json_t *results = json_array(), *flags = NULL;
    tunemul_status status = tm_model_open(runner->model, &model);
    if (status == TUNEMUL_OK)
        status = find_and_measure(&search, options, gain_share * seconds, results, &flags);
    if (status == TUNEMUL_OK) {
        describe(&search, options, results, flags, document);
        cli_say("timed llama.cpp's flags in %.0f s", tm_now() - start);
    } else if (status == TUNEMUL_INTERRUPTED && !cli_interrupted()) {
        cli_say("the budget ran out before llama.cpp's flags were timed");
        status = TUNEMUL_OK;
    }
    json_decref(flags);
    json_decref(results);
    tm_model_free(&model);
    return status;
}

void llama_print_tuning(const json_t *document, cli_format format) {
    const char *command = json_string_value(json_object_get(document, "command"));
    if (!command) return;
    puts("\nTokens a second with tunemul, before and after tuning:\n");
    cli_print_speeds(
        document, NULL,
        (cli_column[]){{"untuned_tps", "Untuned", CLI_NUMBER}, {"tuned_tps", "Tuned", CLI_NUMBER}},
        format);
    putchar('\n');
    const json_t *extra = json_object_get(document, "ubatch_extra_bytes");
    if (extra)
        printf("The larger -ub takes %" JSON_INTEGER_FORMAT
               " MiB more memory, and more as the context fills.\n",
               json_integer_value(extra) >> 20);
    printf("%sStart your server with:\n\n    %s\n",
           json_array_size(json_object_get(document, "flags"))
               ? ""
               : "No flag was clearly faster than llama.cpp's default. ",
           command);
}
