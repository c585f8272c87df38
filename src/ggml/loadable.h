// The backends that a build of ggml keeps in files of their own.
#pragma once

#include "ggml/library.h"

// Starts the CPU backend that ggml would take from the folder, were our plug-in not there. Returns
// its library, or NULL with the last error set.
void *tm_ggml_load_cpu(const char *folder, gg_registry **registry);

// Registers those that a program of this build would, but never our plug-in: it would stand in for
// the CPU backend, and we would be measured in place of ggml. Does nothing unless the folder has a
// CPU backend.
tunemul_status tm_ggml_load_backends(const tm_ggml *ggml, const char *folder);
