#pragma once

#include "planner/split.h"

// Where llama.cpp puts the layers when it is given every server, and no other flag.
void tm_default_split(const tm_cluster *cluster, tm_split *split);
