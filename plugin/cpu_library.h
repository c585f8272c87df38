// Under a name such as libggml-cpu-tunemul.so the plug-in outbids the host's CPU libraries. The
// host then loads none of them, so the plug-in has to load the one that the host would have.
#pragma once

#include "ggml/abi.h"

// The CPU backend of that library. NULL if there is none that works.
gg_registry *cpu_library_load(void);
