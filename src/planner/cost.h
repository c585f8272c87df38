// The time of one layer in one place. A model's is the sum of its layers', and of paging.
#pragma once

#include "planner/engine.h"

typedef struct tm_place {
    const tm_engine *engine;  // holds the layer and its cache
    const tm_engine *experts; // holds its experts: the same, or the CPU
    // A GPU that llama.cpp lends the CPU's large batches to, with the weights that it lacks; or
    // NULL.
    const tm_engine *helper;
} tm_place;

// For the whole phase. The index after the last layer's is the output's.
tm_cost tm_layer_cost(const tm_request *request, int64_t index, tm_place place, tm_phase phase);
