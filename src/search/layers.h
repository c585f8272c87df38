// The layers that a machine is tuned on. They have the shapes and types of popular models, with
// made-up weights that come from memory and not from a cache.
#pragma once

#include "search/sketch.h"
#include "tune/workload.h"

typedef enum tm_layer_kind {
    TM_DENSE_LAYER = 1, // attention and a feed-forward network, in Q4_K_M's types
    TM_FLOAT_LAYER,     // the same in F16
    TM_EXPERTS_LAYER,   // attention in Q8_0, and a mixture of experts
    TM_LONG_ATTENTION,  // attention alone, on a long context
    TM_LATENT_ATTENTION,
} tm_layer_kind;

typedef struct tm_layer {
    tm_layer_kind kind;
    int64_t tokens;
} tm_layer;

enum { TM_LAYER_TYPES = 4, TM_MOST_LAYER_TOKENS = 512, TM_USED_EXPERTS = 4 };

typedef struct tm_layer_inputs {
    int64_t width; // the model's
    tm_workload weights[TM_LAYER_TYPES];
    float *x;
    int32_t routes[TM_MOST_LAYER_TOKENS][TM_USED_EXPERTS];
} tm_layer_inputs;

// They need freeing whatever the status.
tunemul_status tm_layer_inputs_open(const tm_machine *machine, tm_layer_inputs *inputs);
void tm_layer_inputs_free(tm_layer_inputs *inputs);

// Makes the next layers get the weights that the first ones got.
void tm_layer_inputs_rewind(tm_layer_inputs *inputs);

// Returns its result. Each call takes the weights that were read longest ago.
gg_tensor *tm_sketch_layer(tm_sketch *sketch, tm_layer_inputs *inputs, tm_layer layer);
