#pragma once

#include "cli/output/output.h"

// Prints what `plan -o json` would, in any format.
void cli_print_plan(const json_t *document, cli_format format);
