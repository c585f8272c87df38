// A prediction with the plug-in and without it, as JSON.
#pragma once

#include "cli/options/options.h"
#include "model/model.h"
#include "profiler/format/profile.h"

// The options' request. Its warnings go to standard error, and to a new JSON array in its `user`.
tunemul_predict_options cli_noting_request(const cli_options *options);

// Null for 0, which stands for no speed.
json_t *cli_speed(double tokens_a_second);

// What `predict -o json` prints. Its warnings have been said on standard error.
tunemul_status cli_predict(const tm_node *node, const tm_model *model, const cli_options *options,
                           json_t **document);

void cli_print_prediction(json_t *document, cli_format format);
