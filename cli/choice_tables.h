// A tuner's choices, as tune and show print them.
#pragma once

#include "shapes.h"
#include "tuner/tuner.h"

typedef enum cli_choice_rows { CLI_BY_BATCH, CLI_BY_RANGE } cli_choice_rows;

// JSON holds both kinds of row, and the measurements too.
void cli_print_choices(const tm_tuner *tuner, const cli_shapes *shapes, const cli_options *options,
                       cli_choice_rows rows);
