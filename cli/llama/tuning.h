// What `tune` does with a llama.cpp: find its flags, and measure what the whole tuning gained.
#pragma once

#include "cli/llama/runner.h"

// Adds the keys of `tune --llama` to the document. Past the runner's deadline it says so, adds
// nothing, and succeeds.
tunemul_status llama_tune(const llama_runner *runner, const tm_machine *machine,
                          const cli_options *options, json_t *document);

// The gain and the command, for people. Nothing if the document lacks them.
void llama_print_tuning(const json_t *document, cli_format format);
