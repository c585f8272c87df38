// The memory that llama.cpp takes, layer by layer, and the time that it pages for when that is more
// than there is.
#pragma once

#include "planner/engine.h"

// In bytes, on one device.
typedef struct tm_footprint {
    int64_t weights;  // all that it maps or holds
    int64_t dense;    // those of them that every token reads
    int64_t experts;  // those that only some tokens do
    int64_t repacked; // copies, which are then read instead
    int64_t cache;
    int64_t buffers; // activations, and on the host the program and its vocabulary
} tm_footprint;

int64_t tm_footprint_total(const tm_footprint *footprint);

// For one token in one layer, whether the layer holds that cache or only reads it.
int64_t tm_token_cache_bytes(const tm_request *request, const tm_layer *layer);

// A layer's experts, or all the rest of it. The index after the last layer's is the output's.
void tm_footprint_add_layer(tm_footprint *footprint, const tm_request *request, int64_t index,
                            const tm_engine *engine, bool experts);

// For one token, in the mask of the layers with a window and in that of the others.
int64_t tm_mask_cells(const tm_request *request, int64_t context);

// What each needs before any layer. A GPU or a server allocates for the largest batch and the whole
// context, whereas the host's pages count only once they are written.
tm_footprint tm_host_footprint(const tm_request *request, const tm_engine *cpu, bool computes);
tm_footprint tm_device_footprint(const tm_request *request, const tm_engine *engine,
                                 bool has_output);

// The most that the host has resident at once.
int64_t tm_host_peak(const tm_request *request, const tm_engine *cpu, const tm_footprint *host);

// How much of what is read again and again finds no room.
int64_t tm_shortfall(const tm_footprint *footprint, int64_t available);

// What the phase then reads from the disk, at the least.
double tm_paged_bytes(const tm_request *request, const tm_footprint *footprint, int64_t available,
                      tm_phase phase);
