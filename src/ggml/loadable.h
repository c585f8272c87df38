// The backends that a build of ggml keeps in files of their own.
#pragma once

#include "base/text.h"
#include "ggml/library.h"

// The file in the folder that ggml would load for a backend such as "cpu", were ours not there.
bool tm_ggml_find_backend(const char *folder, const char *backend, char path[TM_PATH_BYTES]);

// Registers those that a program of this build would, but never our plug-in: it would stand in for
// the CPU backend, and we would be measured in place of ggml. Does nothing unless the folder has a
// CPU backend.
tunemul_status tm_ggml_load_backends(const tm_ggml *ggml, const char *folder);
