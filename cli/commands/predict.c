// tunemul predict: how fast llama.cpp will run a model, and in how much memory.
#include "cli/commands/command.h"
#include "cli/commands/predict_all.h"
#include "cli/options/subject.h"
#include "cli/output/message.h"
#include "cli/output/prediction.h"
#include "predict/warnings.h"

static tunemul_status predict(const cli_options *options, cli_subject *subject) {
    if (!options->model)
        return TM_FAIL(TUNEMUL_INVALID,
                       "name a MODEL: a file, a URL, or a preset such as llama-7b:q4_0");
    if (options->given & CLI_TAKES_ALL) return cli_predict_all(options, subject);
    TM_TRY(cli_open_subject(options, false, subject));
    json_t *document;
    TM_TRY(cli_predict(subject->profile->nodes, &subject->model, options, &document));
    cli_print_prediction(document, options->format);
    json_decref(document);
    const bool has_speeds = tm_check_idle(subject->profile->nodes) == TUNEMUL_OK;
    return has_speeds ? TUNEMUL_OK : TM_FAIL(TUNEMUL_FAILED, "only the memory could be predicted");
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
    .usage = "tunemul predict MODEL [OPTIONS]\n"
             "tunemul predict [OPTIONS] llama-server FLAGS...\n",
    .description =
        "Gives what 'llama-bench -fa 1' would measure, with the plug-in and, if the profile was "
        "made\n"
        "with --ggml, without it. With --server or any flag that only llama-server has, it gives "
        "that\n"
        "server's memory at the start and at its most. Only the model's header is read.\n",
    .examples = "tunemul predict llama3-8b:q4_k_m\n"
                "tunemul predict hf:owner/repo --all --server -c 32768\n"
                "tunemul predict --profile desktop.json llama-server -m model.gguf -np 2 -cmoe\n",
    .accepts = CLI_TAKES_MODEL | CLI_TAKES_PROFILE | CLI_TAKES_REQUEST | CLI_TAKES_ALL |
               CLI_TAKES_GGML | CLI_TAKES_PASSES | CLI_TAKES_THREADS | CLI_TAKES_STORE |
               CLI_TAKES_FORMAT,
    .run = run_predict,
};
