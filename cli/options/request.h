// llama.cpp's flags, and whole llama-server commands, among a command's arguments.
#pragma once

#include "cli/options/options.h"

void cli_start_request(char *const *arguments, cli_options *options);

// Takes the words at the start that are llama.cpp's, and counts them. `is_ours` is whether the
// first is one of the command's own options.
tunemul_status cli_take_llama_words(char *const *words, bool is_ours, cli_options *options,
                                    int *count);

// `name` is the option's long one.
tunemul_status cli_set_request(const char *name, const char *text, cli_options *options);

// Checks the flags, and takes the model that -m or -hf named.
tunemul_status cli_finish_request(cli_accepts accepts, cli_options *options);
