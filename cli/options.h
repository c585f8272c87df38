// Every command's options, parsed in one place so that they mean the same everywhere.
#pragma once

#include "output.h"

typedef enum cli_accepts {
    CLI_TAKES_MODEL = 1 << 0,   // at most one
    CLI_TAKES_PROGRAM = 1 << 1, // options end at the first other word, or at "--"
    CLI_TAKES_TYPE = 1 << 2,
    CLI_TAKES_SHAPE = 1 << 3,
    CLI_TAKES_BATCH = 1 << 4,
    CLI_TAKES_EFFORT = 1 << 5,
    CLI_TAKES_BUDGET = 1 << 6,
    CLI_TAKES_MAX_BATCH = 1 << 7,
    CLI_TAKES_PASSES = 1 << 8,
    CLI_TAKES_BACKEND = 1 << 9,
    CLI_TAKES_FORCE = 1 << 10,
    CLI_TAKES_VS = 1 << 11,
    CLI_TAKES_THREADS = 1 << 12,
    CLI_TAKES_STORE = 1 << 13,
    CLI_TAKES_FORMAT = 1 << 14,
    CLI_TAKES_GGML = 1 << 15,
    CLI_TAKES_SAVE = 1 << 16,
    CLI_TAKES_LOAD = 1 << 17, // and any number of operands, in place of a model
    CLI_TAKES_NAME = 1 << 18,
    CLI_TAKES_RANK = 1 << 19,
    CLI_TAKES_PROBE = 1 << 20,
    CLI_TAKES_DISK = 1 << 21,
    CLI_TAKES_DISK_THREADS = 1 << 22,
    CLI_TAKES_PROFILE = 1 << 23,
    CLI_TAKES_REQUEST = 1 << 24, // llama.cpp's flags for lengths and the cache
    CLI_TAKES_OFFLOAD = 1 << 25, // and those for a GPU
    CLI_TAKES_RPC = 1 << 26,
    CLI_TAKES_FILES = 1 << 27, // any number of operands after the model
    CLI_TAKES_PLAN = 1 << 28,
    CLI_TAKES_YES = 1 << 29,
    CLI_TAKES_FOLDER = 1 << 30 // at most one, in `model`
} cli_accepts;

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
    const char *store;
    const char *profile;
    tunemul_predict_options request; // with llama-bench's defaults, but without -t
    cli_plan_options plan;
    cli_format format;
    const char *operands[CLI_MAX_ITEMS]; // of a command that takes several; `model` is the first
    size_t operand_count;
    const char *servers[CLI_MAX_ITEMS]; // each value of --rpc, as it was typed
    size_t server_count;
    const char *save, *name, *disk;
    int64_t rank, probes, disk_threads;
    unsigned given; // of cli_accepts: the options that were
    bool force, help;
} cli_options;

// The first argument is the command's name.
tunemul_status cli_parse_options(int count, char **arguments, unsigned accepts,
                                 cli_options *options);

void cli_print_option_help(unsigned accepts);

// As the library takes the list: NULL for all.
static inline const char *cli_backends(const cli_options *options) {
    return options->backends[0] ? options->backends : NULL;
}
