// What a prediction is about: a model, and a saved or a fresh profile.
#pragma once

#include "cli/options/options.h"
#include "model/model.h"
#include "profiler/format/profile.h"

typedef struct cli_subject {
    tm_model model; // all zero if none was named
    tunemul_profile *profile;
    tunemul_type types[CLI_MAX_ITEMS]; // that a fresh profile measures besides the model's
    size_t type_count;
} cli_subject;

void cli_add_model_types(const tm_model *model, cli_subject *subject);

tunemul_status cli_check_lengths(const cli_options *options);

// As tm_model_open, with advice for a name that looks like a profile's.
tunemul_status cli_open_model(const char *name, const char *advice, tm_model *model);

// A fresh profile has only what predicting needs, unless it is to be `whole`. The subject starts as
// zeros, and needs closing whatever the status.
tunemul_status cli_open_subject(const cli_options *options, bool whole, cli_subject *subject);
void cli_close_subject(cli_subject *subject);

// Its first and last steps, for a caller that opens models itself. `model` may be NULL.
tunemul_status cli_check_profile_options(const cli_options *options);
tunemul_status cli_find_profile(const cli_options *options, const tm_model *model, bool whole,
                                cli_subject *subject);
