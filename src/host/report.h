// What the plug-in says of its work.
#pragma once

#include "graph/tally.h"

// Names the large things in a new plan that are the host's, unless they have been named before.
void report_what_is_left(const tm_tally *tally);

// Says, the first time, that a whole graph could not be planned.
void report_graph_left(const char *cause);

// At the info level.
void report_totals(const tm_tally *tally, int64_t graphs, int64_t plans, int64_t resident_bytes);
