// Which types are worth taking from llama.cpp, for code that has no one CPU in mind.
#pragma once

#include "tunemul.h"

// Whether some instruction set has kernels for it. Any other type is multiplied through its
// decoder, which is slower than ggml.
bool tm_has_fast_kernels(tunemul_type type);
