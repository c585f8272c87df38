// Running the probes.
#pragma once

#include "api/context.h"
#include "model/model.h"
#include "profiler/profile.h"

// As tunemul_probe, for a model that is already open, or NULL. `options->model` is its name.
tunemul_status tm_probe(tunemul_context *context, const tunemul_probe_options *options,
                        const tm_model *model, tunemul_profile **profile);
