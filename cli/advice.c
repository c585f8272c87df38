#include "advice.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "api/context.h"
#include "backends/cpu/fast_types.h"
#include "message.h"
#include "model/model.h"
#include "shell.h"

const char *cli_llama_option(char *const *command, const char *short_name, const char *long_name) {
    const char *value = NULL;
    for (char *const *word = command + 1; *word; word++)
        if (strcmp(*word, short_name) == 0 || strcmp(*word, long_name) == 0) value = word[1];
    return value;
}

static void add_path(cli_line *line, const char *path) {
    cli_line_add(line, path[0] == '-' ? " ./" : " ");
    cli_line_quote(line, path);
}

static void say_how(const char *path, int64_t threads, const char *store) {
    cli_line line;
    cli_line_start(&line);
    add_path(&line, path);
    if (threads > 0) cli_line_add(&line, " -t %d", (int)threads);
    if (store) {
        cli_line_add(&line, " --store");
        add_path(&line, store);
    }
    json_t *text = cli_line_finish(&line);
    cli_say("this model is untuned and runs on default choices; to tune it: tunemul tune%s",
            json_string_value(text));
    json_decref(text);
}

static bool is_untuned(const tm_model *model, const tm_tuner *tuner) {
    for (size_t i = 0; i < model->shape_count; i++) {
        const tunemul_shape shape = model->shapes[i].shape;
        const tm_choices *choices = tm_selector_find(&tuner->selector, shape);
        if (tm_has_own_kernels(shape.type, tuner->machine.isa) && choices && !choices->timings)
            return true;
    }
    return false;
}

void cli_advise_tuning(char *const *command, const char *store) {
    const char *path = tm_setting(cli_llama_option(command, "-m", "--model"), "LLAMA_ARG_MODEL");
    const char *count =
        tm_setting(cli_llama_option(command, "-t", "--threads"), "LLAMA_ARG_THREADS");
    struct stat about;
    if (!path || stat(path, &about) != 0 || !S_ISREG(about.st_mode)) return;
    const int64_t threads = tm_clamp(count ? strtol(count, NULL, 10) : 0, 0, TM_MAX_THREADS);
    const tunemul_options options = {
        .struct_size = sizeof options, .threads = threads, .backends = "cpu"};
    tunemul_context *context = NULL;
    tm_model model;
    if (tm_model_open(path, &model) == TUNEMUL_OK &&
        tunemul_create(&options, &context) == TUNEMUL_OK &&
        tm_tuner_borrow(&context->tuner) == TUNEMUL_OK && is_untuned(&model, &context->tuner))
        say_how(path, threads, store);
    tunemul_destroy(context);
    tm_model_free(&model);
}
