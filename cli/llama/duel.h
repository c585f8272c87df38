// Two ways of running llama-bench, interleaved, and how much faster the second is.
#pragma once

#include "cli/llama/runner.h"

typedef struct llama_duelist {
    const char *name; // starts its keys, as "stock" does in "stock_tps"
    llama_side side;
    const json_t *words;
} llama_duelist;

typedef struct llama_duel {
    const llama_runner *runner;
    llama_duelist duelists[2]; // whose words ask for the same tests
    int64_t passes;            // or 0 for 3 to 9, as many as fit in `seconds`
    double seconds;
} llama_duel;

// Adds to the document `results`, `passes`, `busy`, and each side's peak memory. If the status is
// TUNEMUL_INTERRUPTED, `results` has what was measured, and may be empty. `about` may be NULL;
// otherwise it gets one of llama-bench's objects, or NULL, to be released.
tunemul_status llama_run_duel(const llama_duel *duel, json_t *document, json_t **about);
