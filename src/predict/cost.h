// The time of one layer in one place. A model's is the sum of its layers', and of paging.
#pragma once

#include "predict/engine.h"
#include "predict/link.h"

// Seconds, by what they are spent on.
typedef struct tm_cost {
    double compute, memory, disk, link;
} tm_cost;

static inline double tm_cost_total(tm_cost cost) {
    return cost.compute + cost.memory + cost.disk + cost.link;
}

static inline void tm_cost_add(tm_cost *sum, tm_cost cost, double times) {
    sum->compute += times * cost.compute;
    sum->memory += times * cost.memory;
    sum->disk += times * cost.disk;
    sum->link += times * cost.link;
}

typedef struct tm_place {
    const tm_engine *engine; // holds the layer and its cache
    const tm_engine *cpu;    // the head's
    // The head's GPU that llama.cpp lends the CPU's large batches to, with the weights that it
    // lacks; or NULL.
    const tm_engine *helper;
    const tm_link_speed *link; // from the head, if the layer is on a server
    bool has_experts_on_cpu;
} tm_place;

// For the whole phase. The index after the last layer's is the output's.
tm_cost tm_layer_cost(const tm_request *request, int64_t index, tm_place place, tm_phase phase);
