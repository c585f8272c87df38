// Two sides' tokens a second, as `compare`, `tune` and `report` show them.
#pragma once

#include "cli/output/output.h"

// The verdict on a result that has no spread to show.
#define CLI_TOO_FEW_PASSES "too few passes"

// A table of a duel's results, under the facts, which may be NULL.
void cli_print_speeds(const json_t *document, const cli_column *facts, const cli_column sides[2],
                      cli_format format);

// All that `compare` prints.
void cli_print_comparison(const json_t *document, cli_format format);

// The store keeps the latest comparison for each CPU and model file, for `report`.
tunemul_status cli_save_comparison(const char *store, json_t *document);

// A new array of those for this CPU and, unless it is NULL, this model.
json_t *cli_load_comparisons(const char *store, const char *cpu, const char *model);
