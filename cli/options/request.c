#include "cli/options/request.h"

#include <stdio.h>
#include <string.h>

#include "base/paths.h"
#include "base/process.h"
#include "base/size.h"
#include "cli/options/values.h"
#include "predict/settings.h"

static bool is_server_program(const char *word) {
    const char *name = word ? tm_base_name(word) : "";
    return strcmp(name, "llama-server") == 0 || tm_strcasecmp(name, "llama-server.exe") == 0;
}

typedef struct model_flag {
    const char *name;
    size_t offset; // of its value, in a cli_llama_command
} model_flag;

// NULL unless it is a flag that names the model.
static const model_flag *find_model_flag(const char *word) {
#define AT(member) offsetof(cli_llama_command, member)
    static const model_flag flags[] = {
        {"-m", AT(file)},          {"--model", AT(file)},         {"-mu", AT(file)},
        {"--model-url", AT(file)}, {"-hf", AT(repository)},       {"-hfr", AT(repository)},
        {"-hff", AT(hub_file)},    {"--hf-repo", AT(repository)}, {"--hf-file", AT(hub_file)},
        {"-hft", AT(token)},       {"--hf-token", AT(token)}};
#undef AT
    const size_t length = strcspn(word, "=");
    for (size_t i = 0; i < TM_COUNT(flags); i++)
        if (strlen(flags[i].name) == length && strncmp(word, flags[i].name, length) == 0)
            return &flags[i];
    return NULL;
}

static const char **value_of(const model_flag *flag, cli_llama_command *command) {
    return (const char **)((char *)command + flag->offset);
}

void cli_start_request(char *const *arguments, cli_options *options) {
    options->request = (tunemul_predict_options){.struct_size = sizeof options->request,
                                                 .prompt = TM_USUAL_PROMPT,
                                                 .generated = TM_USUAL_GENERATED,
                                                 .gpu_layers = TUNEMUL_LAYERS_THAT_FIT,
                                                 .flags = options->llama.flags};
    for (; *arguments; arguments++)
        options->llama.is_pasted |= is_server_program(*arguments) ||
                                    tm_find_flag(*arguments).is_servers ||
                                    find_model_flag(*arguments);
}

static tunemul_status keep(const char *word, cli_llama_command *command) {
    if (command->flag_count == CLI_MAX_ITEMS)
        return TM_FAIL(TUNEMUL_INVALID, "llama.cpp's flags are more than %d words", CLI_MAX_ITEMS);
    command->flags[command->flag_count++] = word;
    return TUNEMUL_OK;
}

static tunemul_status take_model_part(char *const *words, const char **part, int *count) {
    const char *equals = strchr(words[0], '=');
    *part = equals ? equals + 1 : words[1];
    *count = equals ? 1 : 2;
    return *part && **part ? TUNEMUL_OK : TM_FAIL(TUNEMUL_INVALID, "%s needs a value", words[0]);
}

// A flag that is not known here may have values. Before the program's name, a file is not one.
static bool is_value(const char *word, const cli_llama_command *command) {
    return word && !tm_is_flag(word) && !is_server_program(word) &&
           (command->has_program || !(tm_ends_with(word, ".json") || tm_ends_with(word, ".gguf")));
}

tunemul_status cli_take_llama_words(char *const *words, bool is_ours, cli_options *options,
                                    int *count) {
    cli_llama_command *command = &options->llama;
    const char *word = words[0];
    *count = strcmp(word, "--") == 0 && is_server_program(words[1]);
    if (is_server_program(words[*count])) {
        ++*count;
        command->has_program = true;
        return keep("--server", command);
    }
    const model_flag *part = find_model_flag(word);
    if (part) return take_model_part(words, value_of(part, command), count);
    const tm_flag_facts known = tm_find_flag(word);
    // llama-server's -n and -p are not llama-bench's.
    is_ours &= !command->has_program || (strcmp(word, "-n") != 0 && strcmp(word, "-p") != 0);
    if (!known.name &&
        (is_ours || !command->is_pasted || !tm_is_flag(word) || strcmp(word, "--") == 0))
        return TUNEMUL_OK;
    *count = 1;
    TM_TRY(keep(word, command));
    const bool may_be_bare = known.name && strcmp(known.name, "--flash-attn") == 0;
    if (known.name && !may_be_bare) {
        if (!known.takes_next_word || !words[1]) return TUNEMUL_OK;
        return keep(words[(*count)++], command);
    }
    if (strchr(word, '=') || !is_value(words[1], command)) return TUNEMUL_OK;
    return keep(words[(*count)++], command);
}

tunemul_status cli_set_request(const char *name, const char *text, cli_options *options) {
    tunemul_predict_options *request = &options->request;
    const struct {
        const char *name;
        int64_t *value;
    } counts[] = {{"n-prompt", &request->prompt},
                  {"n-gen", &request->generated},
                  {"n-depth", &request->depth}};
    for (size_t i = 0; i < TM_COUNT(counts); i++)
        if (strcmp(name, counts[i].name) == 0)
            return cli_parse_number(text, 0, TM_MOST_TOKENS, counts[i].value);
    // Any other comes here only if it was cut short, or joined to its value as in -c4096.
    char flag[TM_NAME_BYTES];
    snprintf(flag, sizeof flag, "--%s", name);
    const model_flag *part = find_model_flag(flag);
    if (part) *value_of(part, &options->llama) = text;
    else TM_TRY(keep(tm_find_flag(flag).name, &options->llama));
    return part || !text ? TUNEMUL_OK : keep(text, &options->llama);
}

// NULL if neither -m nor -hf was given.
static const char *pasted_model(cli_llama_command *command) {
    const char *repository = command->repository, *file = command->hub_file;
    if (!repository) return command->file;
    snprintf(command->hub_name, sizeof command->hub_name, "hf:%.*s%s%s",
             (int)strcspn(repository, file ? ":" : ""), repository, file ? "/" : "",
             file ? file : "");
    return command->hub_name;
}

tunemul_status cli_finish_request(cli_accepts accepts, cli_options *options) {
    tm_settings settings;
    options->request.threads = options->threads;
    TM_TRY(tm_settings_read(&options->request, &settings));
    options->threads = tm_max(settings.threads[0], settings.threads[1]); // to measure with
    if (options->llama.token) tm_set_variable("HF_TOKEN", options->llama.token);
    const char *model = pasted_model(&options->llama);
    if (!model) return TUNEMUL_OK;
    if (options->model && !(accepts & CLI_TAKES_FILES))
        return TM_FAIL(TUNEMUL_INVALID, "'%s' and '%s' are two models; give one", options->model,
                       model);
    if (options->operand_count == CLI_MAX_ITEMS)
        return TM_FAIL(TUNEMUL_INVALID, "there are too many files");
    memmove(options->operands + 1, options->operands,
            options->operand_count++ * sizeof *options->operands);
    options->model = options->operands[0] = model;
    return TUNEMUL_OK;
}
