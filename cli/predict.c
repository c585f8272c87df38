// tunemul predict: how fast llama.cpp will run a model, and in how much memory.
#include "command.h"
#include "message.h"
#include "prediction.h"
#include "subject.h"

static tunemul_status predict(const cli_options *options, cli_subject *subject) {
    if (!options->model)
        return TM_FAIL(TUNEMUL_INVALID,
                       "name a MODEL: a file, a URL, or a preset such as llama-7b:q4_0");
    TM_TRY(cli_open_subject(options, false, subject));
    json_t *document;
    TM_TRY(cli_predict(subject->profile->nodes, &subject->model, options, &document));
    cli_print_prediction(document, options->format);
    json_decref(document);
    return TUNEMUL_OK;
}

static int run_predict(const cli_options *options) {
    cli_subject subject = {0};
    const tunemul_status status = predict(options, &subject);
    cli_close_subject(&subject);
    return cli_finish(status);
}

const cli_command cli_predict_command = {
    .name = "predict",
    .summary = "Predict llama.cpp's speed and memory with a model",
    .usage = "tunemul predict MODEL [OPTIONS]\n",
    .description =
        "Gives what 'llama-bench -fa 1' would measure, with the plug-in and, if\n"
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
