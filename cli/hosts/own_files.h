// The libraries that come with the command.
#pragma once

#include "base/libraries.h"

#define CLI_PLUGIN TM_LIBRARY("ggml-tunemul")

// The absolute path of one.
tunemul_status cli_find_own_library(const char *name, char path[TM_PATH_BYTES]);
