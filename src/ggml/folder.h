// Loading a build of ggml from the folder that a user names.
#pragma once

#include "ggml/library.h"

// Loads a build's libraries and backends for good: their threads and handlers outlive any use.
// `folder` is its bin, its lib, or the folder above them.
tunemul_status tm_ggml_load(const char *folder, tm_ggml *ggml);

// Loads only its libggml-base, if it has one there, which a backend may not find by itself.
void tm_ggml_load_base(const char *folder);
