// The memory that llama.cpp takes, layer by layer, and what it pages when that is more than there
// is.
#pragma once

#include "predict/engine.h"

// In bytes, on one device.
typedef struct tm_footprint {
    int64_t weights; // as it loads them
    int64_t dense;   // those of them that every token reads
    int64_t experts; // those that only some tokens do
    int64_t copies;  // those that are not in the mapped file, and so cannot be paged
    int64_t cache, state;
    int64_t buffers; // activations, and on a CPU the program and its vocabulary
    int64_t saved;   // a server's checkpoints and old prompts, at their most
} tm_footprint;

int64_t tm_footprint_total(const tm_footprint *footprint);

// All but the weights.
int64_t tm_working_bytes(const tm_footprint *footprint);

// A layer's experts, or all the rest of it, but for the weights that were placed by name. The index
// after the last layer's is the output's.
void tm_footprint_add_layer(tm_footprint *footprint, const tm_request *request, int64_t index,
                            const tm_engine *engine, bool experts);
void tm_footprint_add_pinned(tm_footprint *footprint, const tm_request *request,
                             const tm_engine *engine, tm_pin pin);

// What each needs before any layer. A GPU or a server allocates for the largest batch and the whole
// context, whereas the host's pages count only once they are written.
tm_footprint tm_host_footprint(const tm_request *request, const tm_engine *cpu, bool computes);
tm_footprint tm_device_footprint(const tm_request *request, const tm_engine *engine,
                                 bool has_output);

// What the host has resident when it has loaded, and at the most. The mapped file counts in both.
typedef struct tm_resident_bytes {
    int64_t start, most;
} tm_resident_bytes;

tm_resident_bytes tm_host_resident(const tm_request *request, const tm_engine *cpu,
                                   const tm_footprint *host, bool holds_all);

// With so many checkpoints in every slot; and of the prompt cache when it is full.
int64_t tm_checkpoint_bytes(const tm_request *request, int64_t checkpoints);
int64_t tm_prompt_cache_bytes(const tm_request *request);

// Lowers both until they take no more than `room`. Checkpoints save more time, and so go last.
void tm_fit_saved(const tm_request *request, int64_t room, int64_t *checkpoints,
                  int64_t *cache_ram_mib);

// How much of what is read again and again finds no room.
int64_t tm_shortfall(const tm_footprint *footprint, int64_t available);

// What the phase then reads from the disk, at the least.
double tm_paged_bytes(const tm_request *request, const tm_footprint *footprint, int64_t available,
                      tm_phase phase);
