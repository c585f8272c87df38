// Where what was measured and counted goes in a profile.
#pragma once

#include "profiler/cases.h"

tunemul_status tm_record_cases(const tm_cases *cases, tm_node *node);

tunemul_status tm_record_model(const tm_model *model, const tm_parts *parts,
                               tm_profile_model *record);
