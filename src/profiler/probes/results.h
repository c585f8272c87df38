// Where what was measured and counted goes in a profile.
#pragma once

#include "profiler/rounds.h"
#include "tune/tuner.h"

// Measures the cases by `end`, records them, and leaves the list empty whatever the status.
tunemul_status tm_complete_cases(tm_cases *cases, int64_t passes, double end, const tm_watch *watch,
                                 tm_node *node);

tunemul_status tm_record_model(const tm_model *model, const tm_parts *parts,
                               tm_profile_model *record);

// Which shapes the plug-in takes from the node's ggml, where the two have been compared.
tunemul_status tm_record_comparisons(const tm_tuner *tuner, tm_node *node);
