#pragma once

// Says in one line if the model that a llama.cpp command names is untuned, and how to tune it.
// Anything wrong with the model is left for llama.cpp to say.
void cli_advise_tuning(char *const *command, const char *store);

// The value of one of llama.cpp's options, the last if it is repeated. NULL if it is missing.
const char *cli_llama_option(char *const *command, const char *short_name, const char *long_name);
