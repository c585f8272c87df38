// Running the probes.
#pragma once

#include "api/context.h"
#include "model/model.h"
#include "profiler/format/profile.h"
#include "profiler/watch.h"

// Checks them, and fills in the defaults. `given` may be NULL.
tunemul_status tm_read_probe_options(const tunemul_probe_options *given,
                                     tunemul_probe_options *own);

// For options that have their defaults.
tm_watch tm_start_watch(const tunemul_probe_options *options);

// As tunemul_probe, for a model that is already open, or NULL. `options->model` is its name.
tunemul_status tm_probe(tunemul_context *context, const tunemul_probe_options *options,
                        const tm_model *model, tunemul_profile **profile);
