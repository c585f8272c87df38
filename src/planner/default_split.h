#pragma once

#include "planner/split.h"

// Where llama.cpp puts the layers when it is given every server, and no other flag.
// The cluster is left with its helper.
void tm_default_split(tm_cluster *cluster, tm_split *split);
