// Where each layer is, and the memory and the time that follow from that.
#pragma once

#include "predict/cluster.h"
#include "predict/cost.h"
#include "predict/footprint.h"

typedef struct tm_split {
    uint16_t holders[TM_MAX_LAYERS + 1]; // of each layer, and then of the output
    int64_t cpu_expert_layers;           // the first so many leave their experts to the head's CPU
} tm_split;

// What a holder needs before its layers, if it has any or is the helper.
tm_footprint tm_holder_base(const tm_cluster *cluster, size_t holder, bool has_output);

// A layer's time there, with its share of what a server must be told.
tm_cost tm_holder_cost(const tm_cluster *cluster, size_t holder, int64_t index, bool experts_on_cpu,
                       tm_phase phase);

// For these two, `cpu` is the footprint of the head's CPU and `ram` what the head's GPU leaves it.
// The bytes that it lacks to run, with `paging` or without.
int64_t tm_head_missing(const tm_footprint *cpu, int64_t ram, bool paging);
// Seconds, or INFINITY if it cannot run.
double tm_head_paging(const tm_cluster *cluster, const tm_footprint *cpu, int64_t ram,
                      tm_phase phase);

// Of the layers, without the output.
int64_t tm_split_layers(const tm_cluster *cluster, const tm_split *split, size_t holder);
bool tm_split_has_output(const tm_cluster *cluster, const tm_split *split, size_t holder);
// Any layer, or the output.
bool tm_split_places(const tm_cluster *cluster, const tm_split *split, size_t holder);
// Whether llama.cpp must be given it, if only to lend it batches.
bool tm_split_uses(const tm_cluster *cluster, const tm_split *split, size_t holder);

tm_footprint tm_split_footprint(const tm_cluster *cluster, const tm_split *split, size_t holder);
int64_t tm_split_bytes(const tm_cluster *cluster, const tm_split *split, size_t holder);

bool tm_split_has_room(const tm_cluster *cluster, const tm_split *split, size_t holder);

// The head's RAM that is left for its CPU.
int64_t tm_split_head_ram(const tm_cluster *cluster, const tm_split *split);

// Whether all but the head's CPU have the room.
bool tm_split_fits_devices(const tm_cluster *cluster, const tm_split *split);

// Its `disk` is INFINITY if the head cannot run its share.
tm_cost tm_split_cost(const tm_cluster *cluster, const tm_split *split, tm_phase phase);

// Tokens a second; 0 if there are none, or if the split cannot run.
double tm_split_speed(const tm_cluster *cluster, const tm_split *split, tm_phase phase);

// Where llama.cpp puts the layers when it is given every server, and no other flag.
// The cluster is left with its helper.
void tm_default_split(tm_cluster *cluster, tm_split *split);
