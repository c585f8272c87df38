// What a tuner chooses for shapes and why, as tune and show report it.
#pragma once

#include "shapes.h"
#include "tuner/tuner.h"

typedef enum cli_choice_rows { CLI_BY_BATCH, CLI_BY_RANGE } cli_choice_rows;

// JSON holds both kinds of row, and the measurements too.
void cli_print_choices(const tm_tuner *tuner, const cli_shapes *shapes, const cli_options *options,
                       cli_choice_rows rows);

// The largest batch at which the shape has times that this tuner can use; 0 if it has none.
int64_t cli_measured_batch(const tm_tuner *tuner, tunemul_shape shape);
