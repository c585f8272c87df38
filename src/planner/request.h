// A model, and what llama.cpp is asked to do with it.
#pragma once

#include "model/layers.h"

enum { TM_USUAL_PROMPT = 512, TM_USUAL_GENERATED = 128, TM_USUAL_BATCH = 512 };
enum { TM_MOST_TOKENS = 1 << 30, TM_CONTEXT_STEP = 256 };

// Tokens that follow `depth` others, in steps of at most `batch`.
typedef struct tm_phase {
    int64_t depth, tokens, batch;
    int64_t outputs; // the tokens whose logits are wanted
} tm_phase;

typedef struct tm_request {
    const tm_model *model;
    tm_parts parts;
    tm_layer *layers; // one for each layer, and one without attention for the output
    int64_t width, vocabulary;
    int64_t widest;              // the most values that are alive at once for a token
    const tm_weight *expert;     // any of those that only some tokens meet; or NULL
    tm_phase prompt, generation; // either may have no tokens
    int64_t context;             // padded, as llama.cpp allocates it
    bool fills_context;          // as a server may, whatever the phases' lengths
    tunemul_type key_type, value_type;
} tm_request;

// Reads the options' lengths and types. The model must outlive the request, which needs closing
// whatever the status.
tunemul_status tm_request_open(const tm_model *model, const tunemul_predict_options *options,
                               tm_request *request);
void tm_request_close(tm_request *request);

// llama.cpp counts the output as one more layer, and so do the planner's functions.
static inline const tm_part *tm_request_part(const tm_request *request, int64_t index) {
    const tm_parts *parts = &request->parts;
    return index < parts->layer_count ? &parts->layers[index] : &parts->output;
}

// The first layer that takes the same time and memory as this one, wherever they are.
int64_t tm_first_twin(const tm_request *request, int64_t index);

// One that llama.cpp takes for its cache, by name. NULL means f16.
tunemul_status tm_cache_type_parse(const char *name, tunemul_type *type);

// Whether --n-cpu-moe would move it.
bool tm_is_expert_weight(const tm_weight *weight);

// The share of a tensor's matrices that a batch of so many tokens meets, if each picks at random.
double tm_share_met(const tm_weight *weight, double tokens);
