// A prediction with the plug-in and without it, as JSON.
#pragma once

#include "model/model.h"
#include "options.h"
#include "profiler/profile.h"

// What `predict -o json` prints. Its warnings have been said on standard error.
tunemul_status cli_predict(const tm_node *node, const tm_model *model, const cli_options *options,
                           json_t **document);

void cli_print_prediction(json_t *document, cli_format format);
