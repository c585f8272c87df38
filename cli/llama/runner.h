// Running the user's own llama-bench, without the plug-in or with it.
#pragma once

#include <jansson.h>

#include "backends/run.h"
#include "cli/options/options.h"

typedef struct llama_runner {
    char bench[TM_PATH_BYTES], model[TM_PATH_BYTES];
    const char *store;
    bool is_installed;           // the plug-in loads without `tunemul run`
    bool has_auto_attention;     // its -fa defaults to auto, as llama-server's does
    char kernels[TM_NAME_BYTES]; // from the plug-in's start-up line: "avx2 kernels in ggml 1.0.0"
    tm_threads threads;          // one for each core, to watch for other work with
    double deadline;             // at which a run is interrupted; 0 for none
} llama_runner;

// Whether to use a llama.cpp that --llama did not name: one is on the PATH.
bool llama_is_on_path(void);

// Finds llama-bench in --llama or on the PATH, and checks that the plug-in can be active in it and
// that MODEL is a file for it. `store` must outlast the runner.
tunemul_status llama_open(const cli_options *options, const char *store, llama_runner *runner);

typedef enum llama_side { LLAMA_STOCK, LLAMA_UNTUNED, LLAMA_TUNED } llama_side;

// Adds a flag, and its value, to a JSON array of words.
void llama_add_flag(json_t *words, const char *flag, const char *format, ...) TM_PRINTF(3, 4);

typedef struct llama_outcome {
    json_t *tests; // llama-bench's object for each test; at least one, each with a speed
    int64_t peak_bytes;
    double seconds;          // with loading the model
    double threads_lost;     // to other work, just before the run
    char left_to_ggml[1024]; // the plug-in's last word on what it did not take, or ""
} llama_outcome;

// One repetition of the tests that the words ask for. `most_seconds` may be 0. It fails unless the
// plug-in was active or inactive as the side says. `tests` needs releasing only after a success.
tunemul_status llama_run(const llama_runner *runner, llama_side side, const json_t *words,
                         double most_seconds, llama_outcome *outcome);

static inline double llama_speed(const json_t *test) {
    return json_number_value(json_object_get(test, "avg_ts"));
}

static inline int64_t llama_count(const json_t *test, const char *key) {
    return json_integer_value(json_object_get(test, key));
}

// Whether so many threads lost, on average, are enough to change which flags win.
static inline bool llama_was_busy(double threads_lost) { return threads_lost > 0.2; }

// A new string: the command that starts llama-server on the model, with the plug-in and the flags.
// `store` is NULL if the plug-in will find it.
json_t *llama_server_command(const llama_runner *runner, const char *store, const json_t *flags);
