// The best of all splits that put the layers on the holders in their order, with any of the head's
// GPUs as the helper or with none. Beyond that, the first of the head's layers may leave their
// experts to its CPU; and where a server has the last layer, the output may come back to the head.
#pragma once

#include "predict/split.h"

// llama.cpp's own limit. It bounds the search, whose time goes with the cube.
enum { TM_MOST_PLANNED_LAYERS = 512 };

// The one in which the goal, which has tokens, takes least time; between helpers, the other phase
// settles a tie. The cluster is left with its helper.
tunemul_status tm_fastest_split(tm_cluster *cluster, bool for_prompt, tm_split *split, bool *runs);

// The least that any split leaves the head short of: 0 if the model runs, with `paging` or without.
tunemul_status tm_least_missing(tm_cluster *cluster, bool paging, int64_t *bytes);
