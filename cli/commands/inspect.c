// tunemul inspect: what a model multiplies.
#include "cli/commands/command.h"
#include "cli/output/message.h"
#include "model/model.h"
#include "types/type.h"

static json_t *describe_shape(const tm_model_shape *shape) {
    const tm_type *type;
    json_t *object = cli_shape_object(shape->shape);
    json_object_set_new(object, "count", json_integer(shape->count));
    json_object_set_new(object, "bytes", shape->bytes ? json_integer(shape->bytes) : json_null());
    json_object_set_new(object, "supported",
                        json_boolean(tm_type_require(shape->shape.type, &type) == TUNEMUL_OK));
    return object;
}

static void print_model(const tm_model *model, cli_format format) {
    static const cli_column facts[] = {{"name", "Name", CLI_TEXT},
                                       {"architecture", "Architecture", CLI_TEXT},
                                       {"layers", "Layers", CLI_COUNT},
                                       {"files", "Files", CLI_COUNT},
                                       {"tensors", "Tensors", CLI_COUNT},
                                       {"parameters", "Parameters", CLI_COUNT},
                                       {"weight_bytes", "Weights", CLI_BYTES},
                                       {0}};
    static const cli_column columns[] = {{"type", "Type", CLI_TEXT},
                                         {"n", "N", CLI_COUNT},
                                         {"k", "K", CLI_COUNT},
                                         {"count", "Count", CLI_COUNT},
                                         {"bytes", "Size", CLI_BYTES},
                                         {"supported", "Supported", CLI_TEXT},
                                         {0}};
    json_t *shapes = json_array();
    for (size_t i = 0; i < model->shape_count; i++)
        json_array_append_new(shapes, describe_shape(&model->shapes[i]));
    const char *name = json_string_value(json_object_get(model->metadata, "general.name"));
    json_t *document =
        json_pack("{so so sI sI sI sI sI so}", "name", cli_string(name), "architecture",
                  cli_string(model->architecture), "layers", (json_int_t)model->layers, "files",
                  (json_int_t)model->files, "tensors", (json_int_t)model->tensor_count,
                  "parameters", (json_int_t)model->parameters, "weight_bytes",
                  (json_int_t)model->weight_bytes, "shapes", shapes);
    cli_print(format, &(cli_report){document, facts, columns, shapes});
    json_decref(document);
}

static int run_inspect(const cli_options *options) {
    if (!options->model)
        return cli_finish(
            TM_FAIL(TUNEMUL_INVALID,
                    "name a MODEL: a GGUF or GGJT file, or a preset such as llama-7b:q4_0"));
    tm_model model;
    const tunemul_status status = tm_model_open(options->model, &model);
    if (status == TUNEMUL_OK) print_model(&model, options->format);
    tm_model_free(&model);
    return cli_finish(status);
}

const cli_command cli_inspect_command = {
    .name = "inspect",
    .summary = "List the shapes that a model multiplies",
    .usage = "tunemul inspect MODEL [OPTIONS]\n",
    .description = "A shape is a type with N rows of K weights; the heaviest comes first. The two\n"
                   "with a side of 0 are attention's, where that side grows with the context.\n",
    .examples = "tunemul inspect model.gguf\n"
                "tunemul inspect llama3-8b:q4_k_m -o json\n",
    .accepts = CLI_TAKES_MODEL | CLI_TAKES_FORMAT,
    .run = run_inspect,
};
