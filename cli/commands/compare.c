// tunemul compare: the user's own llama-bench, without the plug-in and with it.
#include <inttypes.h>
#include <string.h>

#include "base/paths.h"
#include "cli/commands/command.h"
#include "cli/llama/duel.h"
#include "cli/options/setup.h"
#include "cli/output/message.h"
#include "cli/output/speeds.h"
#include "model/model.h"

static const double usual_seconds = 60;

static json_t *list_words(const cli_options *options) {
    const cli_bench_flags *flags = &options->bench;
    json_t *words = json_array();
    llama_add_flag(words, "-p", "%s", flags->prompts[0] ? flags->prompts : "512");
    llama_add_flag(words, "-n", "%s", flags->generations[0] ? flags->generations : "32");
    if (flags->depths[0]) llama_add_flag(words, "-d", "%s", flags->depths);
    if (options->threads) llama_add_flag(words, "-t", "%" PRId64, options->threads);
    if (flags->key_type) llama_add_flag(words, "-ctk", "%s", flags->key_type);
    if (flags->value_type) llama_add_flag(words, "-ctv", "%s", flags->value_type);
    return words;
}

static const char *text_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

// The model goes by its file's name alone, since this is for pasting in public.
static void describe_run(const llama_runner *runner, const char *model, const json_t *about,
                         json_t *document) {
    json_object_set_new(
        document, "gpu",
        cli_string(*text_at(about, "gpu_info") ? text_at(about, "gpu_info") : NULL));
    json_object_set_new(document, "build",
                        json_sprintf("build %" PRId64 " (%s), %s",
                                     llama_count(about, "build_number"),
                                     text_at(about, "build_commit"), text_at(about, "backends")));
    json_object_set_new(document, "tunemul",
                        json_sprintf("%s, %s", tunemul_version(), runner->kernels));
    json_object_set_new(document, "model", cli_string(tm_base_name(model)));
    json_object_set_new(
        document, "model_description",
        json_sprintf("%s (%s)", text_at(document, "model"), text_at(about, "model_type")));
    json_object_set_new(document, "threads", json_integer(llama_count(about, "n_threads")));
    json_object_set_new(document, "settings",
                        json_sprintf("-t %" PRId64 " -ctk %s -ctv %s, interleaved passes: %" PRId64,
                                     llama_count(about, "n_threads"), text_at(about, "type_k"),
                                     text_at(about, "type_v"), llama_count(document, "passes")));
}

static tunemul_status compare(const llama_runner *runner, const cli_options *options) {
    tm_machine machine;
    TM_TRY(tm_machine_detect(0, NULL, &machine));
    json_t *words = list_words(options), *about;
    json_t *document = json_pack("{so}", "cpu", cli_string(machine.topology.cpu));
    const llama_duel duel = {runner,
                             {{"stock", LLAMA_STOCK, words}, {"tunemul", LLAMA_TUNED, words}},
                             options->passes,
                             usual_seconds};
    const tunemul_status status = llama_run_duel(&duel, document, &about);
    if (json_array_size(json_object_get(document, "results")) > 0) {
        describe_run(runner, options->model, about, document);
        cli_print_comparison(document, options->format);
    }
    if (status == TUNEMUL_OK && runner->store[0] &&
        cli_save_comparison(runner->store, document) != TUNEMUL_OK)
        cli_say("warning: 'tunemul report' will not show this: %s", tunemul_last_error());
    json_decref(about);
    json_decref(document);
    json_decref(words);
    return status;
}

// Our reader names what is wrong with a file, where llama-bench only fails to load it.
static tunemul_status check_model(const char *name) {
    if (!name) return TUNEMUL_OK;
    tm_model model;
    const tunemul_status status = tm_model_open(name, &model);
    tm_model_free(&model);
    return status;
}

static int run_compare(const cli_options *options) {
    if (strcmp(options->bench.prompts, "0") == 0 && strcmp(options->bench.generations, "0") == 0)
        return cli_finish(TM_FAIL(TUNEMUL_INVALID, "with -p 0 and -n 0 there is nothing to time"));
    cli_catch_interrupts();
    char store[TM_PATH_BYTES];
    llama_runner runner;
    tunemul_status status = check_model(options->model);
    if (status == TUNEMUL_OK) status = tm_store_locate(options->store, store);
    if (status == TUNEMUL_OK) status = llama_open(options, store, &runner);
    if (status == TUNEMUL_OK) status = compare(&runner, options);
    return cli_finish(status);
}

const cli_command cli_compare_command = {
    .name = "compare",
    .summary = "Time your llama.cpp without tunemul and with it",
    .usage = "tunemul compare MODEL [--llama DIR] [OPTIONS]\n",
    .description = "Runs your llama-bench on each side in turn, 3 to 9 times, for about a minute.\n"
                   "The speed-up is the median of the passes' ratios, and its spread is a 90%\n"
                   "confidence interval. 'tunemul report' draws the latest result.\n",
    .examples = "tunemul compare model.gguf --llama llama.cpp/build/bin\n"
                "tunemul compare model.gguf -p 2048 -d 0,4096 -ctk q8_0 -ctv q8_0 -o md\n",
    .accepts = CLI_TAKES_MODEL | CLI_TAKES_LLAMA | CLI_TAKES_BENCH | CLI_TAKES_PASSES |
               CLI_TAKES_THREADS | CLI_TAKES_STORE | CLI_TAKES_FORMAT,
    .run = run_compare,
};
