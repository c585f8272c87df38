// A tuner's choices, as tune and show print them.
#pragma once

#include "shapes.h"
#include "tuner/tuner.h"

// A new object: the machine, and `shapes` as cli_describe_choices gives them.
json_t *cli_describe_tuner(const tm_tuner *tuner, const cli_shapes *shapes,
                           const cli_options *options);

// For `show`: a row for each batch. Unless batches were asked for, an untuned shape gets one row.
void cli_print_choices(const json_t *document, const cli_options *options);

// For `tune`: the ranges of batches in which the untuned choice was beaten. CSV has every range.
void cli_print_changes(const json_t *document, cli_format format);
