// Opening a model by its name.
#pragma once

#include "model/header.h"

// `name` is a GGUF file, any shard of a split one, a GGJT file, or a preset such as
// "llama-7b:q4_0". A name that is none of these is TUNEMUL_INVALID. The model needs freeing
// whatever the status.
tunemul_status tm_model_open(const char *name, tm_model *model);
