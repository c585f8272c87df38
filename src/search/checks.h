// What a table of settings must pass before it is taken.
#pragma once

#include "search/runner.h"

// TUNEMUL_FAILED, with the reason, unless `other` gives the layer the bits that `present` does or,
// if it may choose other kernels, values that are as close as theirs should be.
tunemul_status tm_check_layer(tm_layer_runner *runner, tm_layer layer, const tm_core *present,
                              const tm_core *other, bool same_bits);

// The same unless every type's default kernel for prompts, under that table, agrees with double
// precision. The layers have only a few types.
tunemul_status tm_check_prompt_kernels(tm_layer_runner *runner, const tm_core *core);
