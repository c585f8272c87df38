#pragma once

#include <stdbool.h>

// Whether the command is a program with ggml in it that is linked statically, so that no library
// can be preloaded into it. The command is looked up as a shell would.
bool cli_is_static_ggml_program(const char *command);
