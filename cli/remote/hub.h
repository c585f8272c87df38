// Finding a model among the files of a repository on Hugging Face, as llama.cpp's -hf does.
#pragma once

#include <jansson.h>

#include "cli/remote/address.h"

// A new array with a name of the form hf:owner/repo/file.gguf for each model, in the repository's
// order. A split model is named by its first shard.
tunemul_status cli_hub_list(const cli_hub_name *hub, json_t **names);

// The one that the tag names. Without a tag it is Q4_K_M, else Q8_0, else the first.
tunemul_status cli_hub_choose(const cli_hub_name *hub, char name[TM_PATH_BYTES]);
