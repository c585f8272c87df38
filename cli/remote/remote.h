#pragma once

#include <jansson.h>

#include "base/status.h"

// Lets the library read `*model` if it is a remote one, and leaves there the name to use, which has
// no secrets. A repository gives way to the file that llama.cpp would take, unless it is to be
// kept.
tunemul_status cli_allow_remote(const char **model, bool keeps_repository);

// The names of a repository's models. `*names` starts as NULL, and needs freeing in any case.
tunemul_status cli_list_remote(const char *repository, json_t **names);
