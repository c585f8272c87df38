// The work that only the plug-in does, as phases of its own planning: experts and recurrences.
#pragma once

#include "graph/plan.h"
#include "profiler/engines/operands.h"
#include "search/sketch.h"

// On the weights that were read longest ago. The plan starts as zeros, and is freed for
// tm_sketch_host whatever the status.
tunemul_status tm_plan_work(const tm_tuner *tuner, const tm_work *work, tm_operands *operands,
                            tm_graph_plan *plan);
