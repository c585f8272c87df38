#include "cli/output/prediction.h"

#include <string.h>

#include "cli/output/message.h"
#include "predict/predict.h"

// Two predictions, or two devices, may give the same warning.
static bool keep_warning(json_t *warnings, const char *message) {
    json_t *text = cli_string(message);
    for (size_t i = 0; i < json_array_size(warnings); i++) {
        if (!json_equal(json_array_get(warnings, i), text)) continue;
        json_decref(text);
        return false;
    }
    json_array_append_new(warnings, text);
    return true;
}

static void note_quietly(void *warnings, const char *message) { keep_warning(warnings, message); }

static void note_warning(void *warnings, const char *message) {
    if (keep_warning(warnings, message)) cli_say("warning: %s", message);
}

tunemul_predict_options cli_noting_request(const cli_options *options) {
    tunemul_predict_options request = options->request;
    request.warning = note_warning;
    request.user = json_array();
    return request;
}

json_t *cli_speed(double tokens_a_second) {
    return tokens_a_second > 0 ? cli_number(tokens_a_second) : json_null();
}

static const char *bound_name(tunemul_bound bound, int64_t tokens) {
    static const char *const names[] = {[TUNEMUL_BOUND_COMPUTE] = "compute",
                                        [TUNEMUL_BOUND_MEMORY] = "memory",
                                        [TUNEMUL_BOUND_DISK] = "disk"};
    return tokens > 0 ? names[bound] : NULL;
}

static json_t *describe(const tunemul_prediction *prediction,
                        const tunemul_predict_options *request) {
    // clang-format off
    return json_pack("{so so s{ss? ss?} sI sI sI sI sI sI sI sI sI so sb sb sI sI}",
        "prompt_tps", cli_speed(prediction->prompt_tps),
        "generation_tps", cli_speed(prediction->generation_tps),
        "bound",
            "prompt", bound_name(prediction->prompt_bound, request->prompt),
            "generation", bound_name(prediction->generation_bound, request->generated),
        "memory_bytes", (json_int_t)prediction->memory_bytes,
        "peak_memory_bytes", (json_int_t)prediction->peak_memory_bytes,
        "gpu_memory_bytes", (json_int_t)prediction->gpu_memory_bytes,
        "weight_bytes", (json_int_t)prediction->weight_bytes,
        "cache_bytes", (json_int_t)prediction->cache_bytes,
        "state_bytes", (json_int_t)prediction->state_bytes,
        "compute_bytes", (json_int_t)prediction->compute_bytes,
        "checkpoint_bytes", (json_int_t)prediction->checkpoint_bytes,
        "prompt_cache_bytes", (json_int_t)prediction->prompt_cache_bytes,
        "max_context", prediction->max_context ? json_integer(prediction->max_context) : json_null(),
        "fits", prediction->fits,
        "rough", prediction->rough,
        "best_threads", (json_int_t)prediction->best_threads,
        "best_batch_threads", (json_int_t)prediction->best_batch_threads);
    // clang-format on
}

static json_t *describe_request(const tm_node *node, const char *model,
                                const tunemul_predict_options *request,
                                const tunemul_prediction *prediction) {
    const bool has_memory = tm_node_knows_available(node);
    // clang-format off
    return json_pack("{so so so sI sI sI sI so sI sI}",
        "model", cli_string(model),
        "machine", cli_string(node->name),
        "available_bytes", has_memory ? json_integer(node->memory.available_bytes) : json_null(),
        "prompt_tokens", (json_int_t)request->prompt,
        "generated_tokens", (json_int_t)request->generated,
        "depth", (json_int_t)request->depth,
        "context", (json_int_t)prediction->context,
        "slots", prediction->slots ? json_integer(prediction->slots) : json_null(),
        "gpu_layers", (json_int_t)prediction->gpu_layers,
        "cpu_expert_layers", (json_int_t)prediction->cpu_expert_layers);
    // clang-format on
}

tunemul_status cli_predict(const tm_node *node, const tm_model *model, const cli_options *options,
                           json_t **document) {
    tunemul_predict_options request = cli_noting_request(options);
    if (options->given & CLI_TAKES_ALL) request.warning = note_quietly;
    tunemul_prediction ours, stock;
    const tunemul_status status = tm_predict(node, model, &request, &ours);
    if (status == TUNEMUL_OK) {
        request.without_plugin = true;
        const bool has_stock = tm_predict(node, model, &request, &stock) == TUNEMUL_OK;
        *document = describe_request(node, options->model, &request, &ours);
        json_t *figures = describe(&ours, &request);
        json_object_update(*document, figures);
        json_decref(figures);
        json_object_set_new(*document, "without_plugin",
                            has_stock ? describe(&stock, &request) : json_null());
        json_object_set(*document, "warnings", request.user);
    }
    json_decref(request.user);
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

// A table leaves out the facts that are 0.
static void drop_zeros(json_t *document) {
    const char *const keys[] = {"cache_bytes",        "state_bytes",      "checkpoint_bytes",
                                "prompt_cache_bytes", "gpu_memory_bytes", "cpu_expert_layers"};
    if (!json_integer_value(json_object_get(document, "gpu_memory_bytes")))
        json_object_del(document, "gpu_layers");
    for (size_t i = 0; i < TM_COUNT(keys); i++)
        if (!json_integer_value(json_object_get(document, keys[i])))
            json_object_del(document, keys[i]);
}

static bool is_servers(const json_t *document) {
    return json_is_integer(json_object_get(document, "slots"));
}

void cli_print_prediction(json_t *document, cli_format format) {
    static const cli_column facts[] = {
        {"model", "Model", CLI_TEXT},
        {"machine", "Machine", CLI_TEXT},
        {"available_bytes", "Available", CLI_BYTES},
        {"prompt_tokens", "Prompt", CLI_COUNT},
        {"generated_tokens", "Generated", CLI_COUNT},
        {"depth", "Depth", CLI_COUNT},
        {"context", "Context", CLI_COUNT},
        {"slots", "Slots", CLI_COUNT},
        {"cache_bytes", "KV cache", CLI_BYTES},
        {"state_bytes", "Recurrent state", CLI_BYTES},
        {"checkpoint_bytes", "Checkpoints, at most", CLI_BYTES},
        {"prompt_cache_bytes", "Prompt cache, at most", CLI_BYTES},
        {"gpu_layers", "GPU layers", CLI_COUNT},
        {"cpu_expert_layers", "Layers with experts on the CPU", CLI_COUNT},
        {"gpu_memory_bytes", "GPU memory", CLI_BYTES},
        {0}};
    enum { MEMORY = 5, PEAK = 11 };
    cli_column columns[] = {{"plugin", "Plug-in", CLI_TEXT},
                            {"prompt_tps", "Prompt t/s", CLI_NUMBER},
                            {"prompt_bound", "Bound", CLI_TEXT},
                            {"generation_tps", "Generation t/s", CLI_NUMBER},
                            {"generation_bound", "Bound", CLI_TEXT},
                            [MEMORY] = {"memory_bytes", "Memory", CLI_BYTES},
                            {"fits", "Fits", CLI_TEXT},
                            {"rough", "Rough", CLI_TEXT},
                            {"best_threads", "-t", CLI_COUNT},
                            {"best_batch_threads", "-tb", CLI_COUNT},
                            {"max_context", "Largest context", CLI_COUNT},
                            [PEAK] = {0},
                            {0}};
    if (is_servers(document)) {
        memmove(&columns[MEMORY + 2], &columns[MEMORY + 1], (PEAK - MEMORY - 1) * sizeof *columns);
        columns[MEMORY].title = "At start";
        columns[MEMORY + 1] = (cli_column){"peak_memory_bytes", "At most", CLI_BYTES};
    }
    json_t *rows = json_array();
    add_row(rows, true, document);
    add_row(rows, false, json_object_get(document, "without_plugin"));
    if (format != CLI_JSON) drop_zeros(document);
    cli_print(format, &(cli_report){document, facts, columns, rows});
    json_decref(rows);
}
