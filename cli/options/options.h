// Every command's options, parsed in one place so that they mean the same everywhere.
#pragma once

#include "cli/output/output.h"

// Too many for an enum.
typedef uint64_t cli_accepts;
#define CLI_TAKES_MODEL ((cli_accepts)1 << 0)   // at most one
#define CLI_TAKES_PROGRAM ((cli_accepts)1 << 1) // options end at the first other word, or at "--"
#define CLI_TAKES_TYPE ((cli_accepts)1 << 2)
#define CLI_TAKES_SHAPE ((cli_accepts)1 << 3)
#define CLI_TAKES_BATCH ((cli_accepts)1 << 4)
#define CLI_TAKES_EFFORT ((cli_accepts)1 << 5)
#define CLI_TAKES_BUDGET ((cli_accepts)1 << 6)
#define CLI_TAKES_MAX_BATCH ((cli_accepts)1 << 7)
#define CLI_TAKES_PASSES ((cli_accepts)1 << 8)
#define CLI_TAKES_BACKEND ((cli_accepts)1 << 9)
#define CLI_TAKES_FORCE ((cli_accepts)1 << 10)
#define CLI_TAKES_VS ((cli_accepts)1 << 11)
#define CLI_TAKES_THREADS ((cli_accepts)1 << 12)
#define CLI_TAKES_STORE ((cli_accepts)1 << 13)
#define CLI_TAKES_FORMAT ((cli_accepts)1 << 14)
#define CLI_TAKES_GGML ((cli_accepts)1 << 15)
#define CLI_TAKES_SAVE ((cli_accepts)1 << 16)
#define CLI_TAKES_LOAD ((cli_accepts)1 << 17) // and any number of operands, in place of a model
#define CLI_TAKES_NAME ((cli_accepts)1 << 18)
#define CLI_TAKES_RANK ((cli_accepts)1 << 19)
#define CLI_TAKES_PROBE ((cli_accepts)1 << 20)
#define CLI_TAKES_DISK ((cli_accepts)1 << 21)
#define CLI_TAKES_DISK_THREADS ((cli_accepts)1 << 22)
#define CLI_TAKES_PROFILE ((cli_accepts)1 << 23)
#define CLI_TAKES_REQUEST ((cli_accepts)1 << 24) // llama-bench's lengths, and llama-server's flags
#define CLI_TAKES_ALL ((cli_accepts)1 << 25)
#define CLI_TAKES_RPC ((cli_accepts)1 << 26)
#define CLI_TAKES_FILES ((cli_accepts)1 << 27) // any number of operands after the model
#define CLI_TAKES_PLAN ((cli_accepts)1 << 28)
#define CLI_TAKES_YES ((cli_accepts)1 << 29)
#define CLI_TAKES_FOLDER ((cli_accepts)1 << 30) // at most one, in `model`
#define CLI_TAKES_LLAMA ((cli_accepts)1 << 31)
#define CLI_TAKES_BENCH ((cli_accepts)1 << 32) // llama-bench's flags for its tests

enum { CLI_MAX_ITEMS = 256 };

typedef struct cli_sides {
    int64_t n, k;
} cli_sides;

enum { CLI_LIST_BYTES = 1 << 14 };

// Lists of NAME=VALUE, which can be read only beside the profiles.
typedef struct cli_plan_options {
    char memory[CLI_LIST_BYTES], links[CLI_LIST_BYTES], addresses[CLI_LIST_BYTES];
    bool for_prompt;
} cli_plan_options;

// As llama-bench takes them.
typedef struct cli_bench_flags {
    char prompts[256], generations[256], depths[256]; // lists
    const char *key_type, *value_type;
} cli_bench_flags;

// What was given of a llama-server command.
typedef struct cli_llama_command {
    bool is_pasted;   // so flags that are not known here are llama.cpp's
    bool has_program; // its name has come
    const char *flags[CLI_MAX_ITEMS + 1];
    size_t flag_count;
    const char *file, *repository, *hub_file, *token; // -m, -hf, -hff and -hft
    char hub_name[TM_PATH_BYTES];
} cli_llama_command;

// What was not given is zero. Lists keep their order and lose their repeats; an option that is
// given again adds to its list.
typedef struct cli_options {
    const char *model;
    char **program; // with its arguments, ending with NULL
    tunemul_type types[CLI_MAX_ITEMS];
    cli_sides sides[CLI_MAX_ITEMS];
    int64_t batches[CLI_MAX_ITEMS];
    size_t type_count, side_count, batch_count;
    char backends[256]; // for tm_backends_check, which knows the names
    tunemul_effort effort;
    double budget_seconds;
    int64_t max_batch, passes, threads;
    const char *peer_folder; // --vs or --ggml
    const char *llama_folder;
    cli_bench_flags bench;
    const char *store;
    const char *profile;
    tunemul_predict_options request; // with llama-bench's defaults; it points into `llama`
    cli_llama_command llama;
    cli_plan_options plan;
    cli_format format;
    const char *operands[CLI_MAX_ITEMS]; // of a command that takes several; `model` is the first
    size_t operand_count;
    const char *servers[CLI_MAX_ITEMS]; // each value of --rpc, as it was typed
    size_t server_count;
    const char *save, *name, *disk;
    int64_t rank, probes, disk_threads;
    cli_accepts given; // the options that were
    bool force, help;
} cli_options;

// The first argument is the command's name.
tunemul_status cli_parse_options(int count, char **arguments, cli_accepts accepts,
                                 cli_options *options);

void cli_print_option_help(cli_accepts accepts);

// As the library takes the list: NULL for all.
static inline const char *cli_backends(const cli_options *options) {
    return options->backends[0] ? options->backends : NULL;
}
