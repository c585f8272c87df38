// A profile as people read it.
#pragma once

#include "cli/output/output.h"
#include "profiler/format/profile.h"

// Several machines, and any as CSV, make one table with a column for each. One machine's rates get
// a table for each device.
void cli_print_profile(const tunemul_profile *profile, cli_format format);
