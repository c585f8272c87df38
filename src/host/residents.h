// A model's weights in a device's memory. llama.cpp ends a context before it frees the model, so
// each stream keeps its own.
#pragma once

#include "ggml/abi.h"
#include "tune/tuner.h"

typedef struct residents {
    struct resident *first; // a list, since plans point into it
    int64_t bytes;          // of those that are on a device
} residents;

// The program loads weights as llama.cpp and whisper.cpp do, which never rewrite them.
void residents_note_weights_are_fixed(void);

// False for all weights once some have found no room, or a device that had failed.
bool residents_would_keep(const gg_tensor *weights);

// Sends the weights at their first use, if the store says that the device then wins. Returns the
// strategy and points the matmul at them, or returns NULL.
const tm_strategy *residents_choose(residents *residents, const tm_tuner *tuner,
                                    const gg_tensor *weights, tunemul_product *product,
                                    size_t *workspace_bytes);
void residents_free(residents *residents);
