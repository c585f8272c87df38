// The best of all splits that put the layers on the holders in their order. Beyond that, the first
// of the head's layers may leave their experts to its CPU; and where a server has the last layer,
// the output may come back to the head's CPU or helper.
#pragma once

#include "planner/split.h"

// llama.cpp's own limit. It bounds the search, whose time goes with the cube.
enum { TM_MOST_PLANNED_LAYERS = 512 };

// The one in which the phase, which has tokens, takes least time. `seconds` is INFINITY if none
// runs.
tunemul_status tm_fastest_split(const tm_cluster *cluster, tm_phase phase, tm_split *split,
                                double *seconds);

// The least that any split leaves the head short of: 0 if the model runs, with `paging` or without.
tunemul_status tm_least_missing(const tm_cluster *cluster, bool paging, int64_t *bytes);
