// The backends that a build of ggml keeps in files of their own.
#pragma once

#include "ggml/library.h"

// Registers those that a program of this build would, but never our plug-in: it would stand in for
// the CPU backend, and we would be measured in place of ggml. Does nothing unless the folder has a
// CPU backend.
tunemul_status tm_ggml_load_backends(const tm_ggml *ggml, const char *folder);
