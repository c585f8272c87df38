// tunemul predict: how fast llama.cpp will run a model, and in how much memory.
#include "command.h"
#include "machine/system.h"
#include "message.h"
#include "planner/request.h"
#include "prediction.h"
#include "profiler/probe.h"
#include "setup.h"

static bool on_progress(void *user, double fraction_done) {
    (void)user;
    cli_progress(fraction_done, "profiling");
    return !cli_interrupted();
}

// The disk's probe writes a large file, so it is left out where paging is out of the question.
static bool may_page(const tm_model *model) {
    tm_system_memory memory;
    return tm_system_read_memory("", &memory) != TUNEMUL_OK ||
           model->weight_bytes > memory.available_bytes / 2;
}

static tunemul_status measure(const cli_options *options, const tm_model *model,
                              tunemul_profile **profile) {
    // Besides the model's. Attention is measured in those of them that a cache can have.
    tunemul_type types[] = {TUNEMUL_F16, TUNEMUL_F16, TUNEMUL_F16};
    TM_TRY(tm_cache_type_parse(options->request.key_type, &types[1]));
    TM_TRY(tm_cache_type_parse(options->request.value_type, &types[2]));
    const tunemul_probe_options settings = {.struct_size = sizeof settings,
                                            .probes = TUNEMUL_PROBE_CPU | TUNEMUL_PROBE_MEMORY |
                                                      TUNEMUL_PROBE_DEVICES |
                                                      (may_page(model) ? TUNEMUL_PROBE_DISK : 0),
                                            .model = options->model,
                                            .ggml = options->peer_folder,
                                            .types = types,
                                            .type_count = TM_COUNT(types),
                                            .passes = options->passes,
                                            .progress = on_progress};
    tunemul_context *context;
    tunemul_status status = cli_open_context(options, &context);
    if (status == TUNEMUL_OK) {
        cli_say("measuring this machine; 'tunemul profile --save FILE' and --profile FILE spare "
                "the wait");
        cli_catch_interrupts();
        status = tm_probe(context, &settings, model, profile);
    }
    tunemul_destroy(context);
    return status;
}

static void add_row(json_t *rows, bool with_plugin, json_t *figures) {
    if (!json_is_object(figures)) return;
    json_t *row = json_copy(figures), *bound = json_object_get(figures, "bound");
    json_object_set_new(row, "plugin", json_boolean(with_plugin));
    json_object_set(row, "prompt_bound", json_object_get(bound, "prompt"));
    json_object_set(row, "generation_bound", json_object_get(bound, "generation"));
    json_array_append_new(rows, row);
}

static void print_prediction(json_t *document, cli_format format) {
    static const cli_column facts[] = {{"model", "Model", CLI_TEXT},
                                       {"machine", "Machine", CLI_TEXT},
                                       {"available_bytes", "Available", CLI_BYTES},
                                       {"prompt_tokens", "Prompt", CLI_COUNT},
                                       {"generated_tokens", "Generated", CLI_COUNT},
                                       {"depth", "Depth", CLI_COUNT},
                                       {"context", "Context", CLI_COUNT},
                                       {"cache_bytes", "KV cache", CLI_BYTES},
                                       {"gpu_layers", "GPU layers", CLI_COUNT},
                                       {"gpu_memory_bytes", "GPU memory", CLI_BYTES},
                                       {0}};
    static const cli_column columns[] = {{"plugin", "Plug-in", CLI_TEXT},
                                         {"prompt_tps", "Prompt t/s", CLI_NUMBER},
                                         {"prompt_bound", "Bound", CLI_TEXT},
                                         {"generation_tps", "Generation t/s", CLI_NUMBER},
                                         {"generation_bound", "Bound", CLI_TEXT},
                                         {"memory_bytes", "Memory", CLI_BYTES},
                                         {"fits", "Fits", CLI_TEXT},
                                         {"rough", "Rough", CLI_TEXT},
                                         {"best_threads", "-t", CLI_COUNT},
                                         {"best_batch_threads", "-tb", CLI_COUNT},
                                         {0}};
    json_t *rows = json_array();
    add_row(rows, true, document);
    add_row(rows, false, json_object_get(document, "without_plugin"));
    if (format != CLI_JSON && !json_integer_value(json_object_get(document, "gpu_memory_bytes"))) {
        json_object_del(document, "gpu_layers");
        json_object_del(document, "gpu_memory_bytes");
    }
    cli_print(format, &(cli_report){document, facts, columns, rows});
    json_decref(rows);
}

// So that a mistake shows before the machine is measured.
static tunemul_status check_request(const cli_options *options, const tm_model *model) {
    tm_request request;
    const tunemul_status status = tm_request_open(model, &options->request, &request);
    tm_request_close(&request);
    return status;
}

static tunemul_status predict(const cli_options *options, tm_model *model,
                              tunemul_profile **profile) {
    if (!options->model)
        return TM_FAIL(TUNEMUL_INVALID,
                       "name a MODEL: a GGUF or GGJT file, or a preset such as llama-7b:q4_0");
    if (options->request.prompt == 0 && options->request.generated == 0)
        return TM_FAIL(TUNEMUL_INVALID, "with -p 0 and -n 0 there is nothing to predict");
    if (options->profile && (options->peer_folder || options->passes))
        return TM_FAIL(TUNEMUL_INVALID, "--ggml and --passes are for measuring: give them to "
                                        "'tunemul profile', or drop --profile");
    TM_TRY(tm_model_open(options->model, model));
    TM_TRY(check_request(options, model));
    TM_TRY(options->profile ? tm_profile_load(options->profile, profile)
                            : measure(options, model, profile));
    const tm_node *node = &(*profile)->nodes[0];
    if ((*profile)->node_count > 1)
        cli_say("the profile has %zu machines; this is for the first, %s", (*profile)->node_count,
                node->name);
    json_t *document;
    TM_TRY(cli_predict(node, model, options, &document));
    print_prediction(document, options->format);
    json_decref(document);
    return TUNEMUL_OK;
}

static int run_predict(const cli_options *options) {
    tm_model model = {0};
    tunemul_profile *profile = NULL;
    const tunemul_status status = predict(options, &model, &profile);
    tunemul_profile_free(profile);
    tm_model_free(&model);
    return cli_finish(status);
}

const cli_command cli_predict_command = {
    .name = "predict",
    .summary = "Predict llama.cpp's speed and memory with a model",
    .usage = "tunemul predict MODEL [OPTIONS]\n",
    .description =
        "Gives what 'llama-bench -fa 1' would with the same flags, with the plug-in and, if\n"
        "the profile was made with --ggml, without it; and the best -t and -tb. Only the\n"
        "model's header is read.\n",
    .examples = "tunemul predict llama3-8b:q4_k_m\n"
                "tunemul predict model.gguf --profile desktop.json -d 8192 -ctk q8_0 -ctv q8_0\n"
                "tunemul predict experts.gguf --profile desktop.json -ngl 99 -ncmoe 20\n",
    .accepts = CLI_TAKES_MODEL | CLI_TAKES_PROFILE | CLI_TAKES_REQUEST | CLI_TAKES_OFFLOAD |
               CLI_TAKES_GGML | CLI_TAKES_PASSES | CLI_TAKES_THREADS | CLI_TAKES_STORE |
               CLI_TAKES_FORMAT,
    .run = run_predict,
};
