#include "cli/options/options.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "cli/options/request.h"
#include "cli/options/values.h"
#include "machine/machine.h"
#include "tune/store_format.h"

enum { MOST_PASSES = 1000, UNWANTED_CODE = 255, FIRST_LONG_CODE = 256 };

typedef struct known_option {
    cli_accepts flag; // 0 for --help, which every command takes
    char letter;
    const char *name, *value, *help;
} known_option;

// llama.cpp's words of one dash, each with the option that it stands for.
static const char *const short_words[][2] = {{"ctk", "cache-type-k"},
                                             {"ctv", "cache-type-v"},
                                             {"ngl", "n-gpu-layers"},
                                             {"ncmoe", "n-cpu-moe"}};

static const known_option known_options[] = {
    {CLI_TAKES_LLAMA, 0, "llama", "DIR", "the folder of llama.cpp's programs (default: the PATH)"},
    {CLI_TAKES_BENCH, 'p', "n-prompt", "LIST", "tokens of the prompt (default 512)"},
    {CLI_TAKES_BENCH, 'n', "n-gen", "LIST", "tokens to generate (default 32)"},
    {CLI_TAKES_BENCH, 'd', "n-depth", "LIST", "tokens already in the context (default 0)"},
    {CLI_TAKES_BENCH, 0, "cache-type-k", "T", "or -ctk: the keys' type (default f16)"},
    {CLI_TAKES_BENCH, 0, "cache-type-v", "T", "or -ctv: the values' type (default f16)"},
    {CLI_TAKES_TYPE, 0, "type", "LIST", "weight types, such as q4_K,q8_0"},
    {CLI_TAKES_SHAPE, 0, "shape", "NxK,...", "N rows of K weights; 0 for a side that grows"},
    {CLI_TAKES_BATCH, 0, "batch", "LIST", "batch sizes, such as 1,16,512"},
    {CLI_TAKES_EFFORT, 0, "effort", "LEVEL", "quick, normal (the default) or exhaustive"},
    {CLI_TAKES_BUDGET, 0, "budget", "SECONDS", "stop after this long"},
    {CLI_TAKES_MAX_BATCH, 0, "max-batch", "M", "the largest batch to measure (default 512)"},
    {CLI_TAKES_PASSES, 0, "passes", "N", "timed runs of each case"},
    {CLI_TAKES_BACKEND, 0, "backend", "LIST", "the backends to measure, such as cpu,opencl,cuda"},
    {CLI_TAKES_FORCE, 0, "force", NULL, "measure again what the store already holds"},
    {CLI_TAKES_VS, 0, "vs", "DIR", "compare with the ggml libraries in this folder"},
    {CLI_TAKES_GGML, 0, "ggml", "DIR", "also measure the kernels of the ggml in this folder"},
    {CLI_TAKES_RPC, 0, "rpc", "HOST:PORT,...", "also measure these RPC servers; needs --ggml"},
    {CLI_TAKES_PROBE, 0, "probe", "LIST", "run only these of cpu, memory, disk, devices and model"},
    {CLI_TAKES_DISK, 0, "disk", "DIR", "measure this folder's disk (default the model's, or .)"},
    {CLI_TAKES_DISK_THREADS, 0, "disk-threads", "N", "threads that read and write the disk"},
    {CLI_TAKES_NAME, 0, "name", "NAME", "the machine's name (default its host name)"},
    {CLI_TAKES_RANK, 0, "rank", "N", "the machine's place among several (default 0)"},
    {CLI_TAKES_SAVE, 0, "save", "FILE", "write the result to this file"},
    {CLI_TAKES_LOAD, 0, "load", NULL, "show the profiles in the files that are named"},
    {CLI_TAKES_PROFILE, 0, "profile", "FILE", "a saved profile (default: measure this machine)"},
    {CLI_TAKES_REQUEST, 'p', "n-prompt", "N", "tokens of the prompt (default 512)"},
    {CLI_TAKES_REQUEST, 'n', "n-gen", "N", "tokens to generate (default 128)"},
    {CLI_TAKES_REQUEST, 'd', "n-depth", "N", "tokens already in the context (default 0)"},
    {CLI_TAKES_REQUEST, 'm', "model", "FILE", "the MODEL, as llama.cpp takes it"},
    {CLI_TAKES_REQUEST, 0, "hf-repo", "REPO", "or -hf: the same as hf:REPO"},
    {CLI_TAKES_REQUEST, 0, "server", NULL, "count llama-server, with its defaults"},
    {CLI_TAKES_REQUEST, 'c', "ctx-size", "N",
     "the context; 0 for all that the model was trained on"},
    {CLI_TAKES_REQUEST, 0, "parallel", "N", "or -np: the server's slots"},
    {CLI_TAKES_REQUEST, 0, "kv-unified", NULL, "or -kvu: the slots share one KV cache"},
    {CLI_TAKES_REQUEST, 0, "swa-full", NULL, "layers with a window cache the whole context"},
    {CLI_TAKES_REQUEST, 0, "cache-ram", "MIB", "the server's prompt cache (default 8192)"},
    {CLI_TAKES_REQUEST, 0, "ctx-checkpoints", "N", "for each slot (default 32)"},
    {CLI_TAKES_REQUEST, 0, "batch-size", "N", "or -b (default 2048)"},
    {CLI_TAKES_REQUEST, 0, "ubatch-size", "N", "or -ub (default 512)"},
    {CLI_TAKES_REQUEST, 0, "flash-attn", "MODE", "or -fa: on (the default), off or auto"},
    {CLI_TAKES_REQUEST, 0, "cache-type-k", "T", "or -ctk: the keys' type (default f16)"},
    {CLI_TAKES_REQUEST, 0, "cache-type-v", "T", "or -ctv: the values' type (default f16)"},
    {CLI_TAKES_REQUEST, 0, "n-gpu-layers", "N", "or -ngl: layers on the GPU (default: what fits)"},
    {CLI_TAKES_REQUEST, 0, "n-cpu-moe", "N", "or -ncmoe: layers whose experts stay on the CPU"},
    {CLI_TAKES_REQUEST, 0, "cpu-moe", NULL, "or -cmoe: all experts stay on the CPU"},
    {CLI_TAKES_REQUEST, 0, "override-tensor", "R=B", "or -ot: tensors that match R go to buffer B"},
    {CLI_TAKES_ALL, 0, "all", NULL, "predict each model of a repository"},
    {CLI_TAKES_PLAN, 0, "memory", "NAME=SIZE", "what a machine, or NAME/DEVICE, has free"},
    {CLI_TAKES_PLAN, 0, "link", "[NAME=]LINK", "speed and round trip (default 1Gbit:0.5ms)"},
    {CLI_TAKES_PLAN, 0, "address", "NAME=IP", "where a server listens (default: behind SSH)"},
    {CLI_TAKES_PLAN, 0, "optimize", "PHASE", "generation (the default) or prompt"},
    {CLI_TAKES_THREADS, 't', "threads", "N", "the most threads to use"},
    {CLI_TAKES_STORE, 0, "store", "FILE", "the store (default ~/.cache/tunemul/store.json)"},
    {CLI_TAKES_FORMAT, 'o', "output", "FORMAT", "table (the default), md, csv or json"},
    {CLI_TAKES_YES, 'y', "yes", NULL, "install in every host that is found, without asking"},
    {0, 'h', "help", NULL, "show this help"},
};
enum { OPTION_COUNT = TM_COUNT(known_options) };

static bool is_accepted(const known_option *option, cli_accepts accepts) {
    return (option->flag & accepts) == option->flag;
}

void cli_print_option_help(cli_accepts accepts) {
    puts("\nOptions:");
    for (const known_option *option = known_options; option < known_options + OPTION_COUNT;
         option++) {
        if (!is_accepted(option, accepts)) continue;
        char letter[8] = "", spelling[TM_NAME_BYTES];
        if (option->letter) snprintf(letter, sizeof letter, "-%c,", option->letter);
        snprintf(spelling, sizeof spelling, "--%s %s", option->name,
                 option->value ? option->value : "");
        printf("  %-4s%-19s  %s\n", letter, spelling, option->help);
    }
}

static tunemul_status add_word(const char *words[CLI_MAX_ITEMS], size_t *count, const char *word,
                               const char *what) {
    if (*count == CLI_MAX_ITEMS)
        return TM_FAIL(TUNEMUL_INVALID, "there are more than %d %s", CLI_MAX_ITEMS, what);
    words[(*count)++] = word;
    return TUNEMUL_OK;
}

static tunemul_status set_value(const known_option *option, const char *text,
                                cli_options *options) {
    if (text[strspn(text, ", \t")] == '\0') return TM_FAIL(TUNEMUL_INVALID, "the value is empty");
    switch (option->flag) {
    case CLI_TAKES_REQUEST: return cli_set_request(option->name, text, options);
    case CLI_TAKES_PLAN: return cli_set_plan_option(option->name, text, &options->plan);
    case CLI_TAKES_BENCH: return cli_set_bench_flag(option->name, text, &options->bench);
    case CLI_TAKES_LLAMA: options->llama_folder = text; break;
    case CLI_TAKES_PROFILE: options->profile = text; break;
    case CLI_TAKES_TYPE: return cli_add_types(text, options);
    case CLI_TAKES_SHAPE: return cli_add_sides(text, options);
    case CLI_TAKES_BATCH: return cli_add_batches(text, options);
    case CLI_TAKES_EFFORT: return tm_effort_parse(text, &options->effort);
    case CLI_TAKES_BUDGET: return cli_parse_seconds(text, &options->budget_seconds);
    case CLI_TAKES_MAX_BATCH: return cli_parse_count(text, TM_MAX_BATCH, &options->max_batch);
    case CLI_TAKES_PASSES: return cli_parse_count(text, MOST_PASSES, &options->passes);
    case CLI_TAKES_THREADS: return cli_parse_count(text, TM_MAX_THREADS, &options->threads);
    case CLI_TAKES_FORMAT: return cli_parse_format(text, &options->format);
    case CLI_TAKES_BACKEND:
        tm_append_item(options->backends, sizeof options->backends, text);
        break;
    case CLI_TAKES_GGML:
    case CLI_TAKES_VS: options->peer_folder = text; break;
    case CLI_TAKES_RPC: return add_word(options->servers, &options->server_count, text, "of them");
    case CLI_TAKES_PROBE: return cli_add_probes(text, &options->probes);
    case CLI_TAKES_RANK: return cli_parse_number(text, 0, INT32_MAX, &options->rank);
    case CLI_TAKES_DISK_THREADS:
        return cli_parse_count(text, TM_MAX_THREADS, &options->disk_threads);
    case CLI_TAKES_DISK: options->disk = text; break;
    case CLI_TAKES_NAME: options->name = text; break;
    case CLI_TAKES_SAVE: options->save = text; break;
    case CLI_TAKES_STORE: options->store = text; break;
    }
    return TUNEMUL_OK;
}

static tunemul_status set_option(const known_option *option, const char *text,
                                 cli_options *options) {
    options->given |= option->flag;
    options->help |= option->flag == 0;
    options->force |= option->flag == CLI_TAKES_FORCE;
    if (!option->value && option->flag == CLI_TAKES_REQUEST)
        return cli_set_request(option->name, NULL, options);
    if (!option->value || set_value(option, text, options) == TUNEMUL_OK) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_INVALID, "--%s: %s", option->name, tunemul_last_error());
}

static tunemul_status set_operand(const char *word, cli_accepts accepts, cli_options *options) {
    if (!(accepts & (CLI_TAKES_MODEL | CLI_TAKES_FOLDER)))
        return TM_FAIL(TUNEMUL_INVALID, "unexpected argument '%s'", word);
    if (accepts & (CLI_TAKES_LOAD | CLI_TAKES_FILES)) {
        TM_TRY(add_word(options->operands, &options->operand_count, word, "files"));
        options->model = options->operands[0];
        return TUNEMUL_OK;
    }
    if (options->model && accepts & CLI_TAKES_FOLDER)
        return TM_FAIL(
            TUNEMUL_INVALID,
            "unexpected argument '%s'; give one folder, and quote a path that has spaces", word);
    if (options->model)
        return TM_FAIL(TUNEMUL_INVALID,
                       "unexpected argument '%s' after the model '%s'; give one model, and quote "
                       "a path or a list that has spaces",
                       word, options->model);
    options->model = word;
    return TUNEMUL_OK;
}

// What getopt_long returns for an option.
static int code_of(const known_option *option) {
    return option->letter ? option->letter : FIRST_LONG_CODE + (int)(option - known_options);
}

// NULL unless the command takes it. Two commands may give one letter different meanings.
static const known_option *option_of(int code, cli_accepts accepts) {
    for (int i = 0; i < OPTION_COUNT; i++)
        if (code_of(&known_options[i]) == code && is_accepted(&known_options[i], accepts))
            return &known_options[i];
    return NULL;
}

// A letter may be joined to a number, as in -p512.
static bool is_own_option(const char *word, cli_accepts accepts) {
    const size_t length = strcspn(word, "=0123456789");
    for (const known_option *option = known_options; option < known_options + OPTION_COUNT;
         option++) {
        const bool is_long = strncmp(word, "--", 2) == 0 && length - 2 == strlen(option->name) &&
                             strncmp(word + 2, option->name, length - 2) == 0;
        if (is_accepted(option, accepts) && (is_long || (length == 2 && word[1] == option->letter)))
            return true;
    }
    return false;
}

static tunemul_status refuse(int code, const char *word, cli_accepts accepts) {
    const known_option *meant = code == ':' || code == '?' ? option_of(optopt, accepts) : NULL;
    if (meant)
        return TM_FAIL(TUNEMUL_INVALID, "--%s %s value", meant->name,
                       code == ':' ? "needs a" : "takes no");
    char known[768] = "", spelling[TM_NAME_BYTES];
    for (int i = 0; i < OPTION_COUNT; i++) {
        snprintf(spelling, sizeof spelling, "--%s", known_options[i].name);
        if (is_accepted(&known_options[i], accepts)) tm_append_item(known, sizeof known, spelling);
    }
    return TM_FAIL(TUNEMUL_INVALID, "unknown option '%s'; this command takes %s", word, known);
}

tunemul_status cli_parse_options(int count, char **arguments, cli_accepts accepts,
                                 cli_options *options) {
    *options = (cli_options){0};
    cli_start_request(arguments, options);
    // With "-" operands come in their place; with "+" the first of them ends the options.
    char letters[2 * OPTION_COUNT + 3] = {accepts & CLI_TAKES_PROGRAM ? '+' : '-', ':'};
    struct option names[OPTION_COUNT + TM_COUNT(short_words) + 1] = {0};
    int named = 0;
    for (int i = 0, used = 2; i < OPTION_COUNT; i++) {
        const known_option *option = &known_options[i];
        if (!is_accepted(option, accepts)) continue;
        names[named++] = (struct option){
            option->name, option->value ? required_argument : no_argument, NULL, code_of(option)};
        if (option->letter) letters[used++] = option->letter;
        if (option->letter && option->value) letters[used++] = ':';
    }
    const bool has_short_words = accepts & (CLI_TAKES_REQUEST | CLI_TAKES_BENCH);
    for (size_t word = 0; word < TM_COUNT(short_words) && has_short_words; word++) {
        int code = UNWANTED_CODE; // it is listed even so, or -ngl would be read as -n gl
        for (int i = 0; i < OPTION_COUNT; i++)
            if (is_accepted(&known_options[i], accepts) &&
                strcmp(short_words[word][1], known_options[i].name) == 0)
                code = code_of(&known_options[i]);
        names[named++] = (struct option){short_words[word][0], required_argument, NULL, code};
    }

    for (;;) {
        const char *word = arguments[optind];
        int taken = 0;
        if (word && accepts & CLI_TAKES_REQUEST)
            TM_TRY(cli_take_llama_words(arguments + optind, is_own_option(word, accepts), options,
                                        &taken));
        optind += taken;
        if (taken > 0) continue;
        const int code = (has_short_words ? getopt_long_only : getopt_long)(count, arguments,
                                                                            letters, names, NULL);
        if (code == -1) break;
        const known_option *option = option_of(code, accepts);
        if (option) TM_TRY(set_option(option, optarg, options));
        else if (code == 1) TM_TRY(set_operand(optarg, accepts, options));
        else return refuse(code, word, accepts);
    }
    if (accepts & CLI_TAKES_PROGRAM) options->program = arguments + optind;
    else
        for (int i = optind; i < count; i++) TM_TRY(set_operand(arguments[i], accepts, options));
    return accepts & CLI_TAKES_REQUEST ? cli_finish_request(accepts, options) : TUNEMUL_OK;
}
