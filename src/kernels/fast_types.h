// Which types are worth taking from llama.cpp. Without vector kernels a type is multiplied through
// its decoder, which is slower than ggml.
#pragma once

#include "machine/isa.h"

// Whether a dot and a tile kernel were written for this very type, and run on this instruction set.
bool tm_has_own_kernels(tunemul_type type, tm_isa isa);

// The same on any set, for code that has no one CPU in mind.
bool tm_has_fast_kernels(tunemul_type type);
