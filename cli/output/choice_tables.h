// A tuner's choices, as tune and show print them.
#pragma once

#include "cli/options/shapes.h"
#include "tune/tuner.h"

// A new object: the machine with its tuned settings, and `shapes` as cli_describe_choices gives
// them.
json_t *cli_describe_tuner(const tm_tuner *tuner, const cli_shapes *shapes,
                           const cli_options *options);

// For `show`: a row for each batch. Unless batches were asked for, an untuned shape gets one row.
void cli_print_choices(const json_t *document, const cli_options *options);

// For `tune`: the settings that changed, and each shape's largest gain. CSV has every range.
void cli_print_changes(const json_t *document, cli_format format);
