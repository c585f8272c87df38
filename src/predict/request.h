// A model, and what llama.cpp is asked to do with it.
#pragma once

#include "predict/buffers.h"

// Tokens that follow `depth` others, in steps of at most `batch`.
typedef struct tm_phase {
    int64_t depth, tokens, batch;
    int64_t outputs; // the tokens whose logits are wanted
} tm_phase;

// Where -ot and --n-cpu-moe put a weight.
typedef enum tm_pin { TM_WITH_LAYER, TM_ON_CPU, TM_ON_GPU } tm_pin;

// Lists by layer have one more item, for the output.
typedef struct tm_request {
    const tm_model *model;
    tm_settings settings;
    tm_parts parts;
    tm_layer *layers;
    tm_outline outline;
    int64_t *offsets;       // scratch memory, for each of its operations
    tm_phases (*phases)[2]; // the plug-in's, for one token and for a prompt
    uint8_t *pins;          // a tm_pin for each of the model's tensors
    bool has_pins;
    int64_t width, vocabulary;
    const tm_weight *expert;     // any of those that only some tokens meet; or NULL
    tm_phase prompt, generation; // either may have no tokens
    bool serves;                 // so chats may fill the context, whatever the phases' lengths
    // What the server is counted to keep of old prompts. The second is negative for no limit.
    int64_t checkpoints, cache_ram_mib;

    // tm_request_set_context sets the rest.
    int64_t context, slot_context; // padded, as llama.cpp allocates them
    tm_batch reserved, filled;     // the largest batch, and the largest that is run
    int64_t host_buffer_bytes, used_buffer_bytes;
    int64_t device_buffer_bytes[2]; // without the output, and with it
} tm_request;

// The model and the options' strings must outlive the request, which needs closing whatever the
// status. A plan's is for a server, though of one slot unless its flags say otherwise.
tunemul_status tm_request_open(const tm_model *model, const tunemul_predict_options *options,
                               bool for_plan, tm_request *request);
void tm_request_close(tm_request *request);

// As -c. The contexts that llama.cpp can allocate are multiples of the step.
void tm_request_set_context(tm_request *request, int64_t context);
int64_t tm_context_step(const tm_request *request);

// For all slots, as with -c 0.
int64_t tm_trained_context(const tm_request *request);

// llama.cpp counts the output as one more layer, and so do the functions here.
static inline const tm_part *tm_request_part(const tm_request *request, int64_t index) {
    const tm_parts *parts = &request->parts;
    return index < parts->layer_count ? &parts->layers[index] : &parts->output;
}

static inline tm_pin tm_pin_of(const tm_request *request, const tm_weight *weight) {
    return (tm_pin)request->pins[weight->tensor - request->model->tensors];
}

// The first layer that takes the same time and memory as this one, wherever they are.
int64_t tm_first_twin(const tm_request *request, int64_t index);

// Of a layer's cache, for all slots.
int64_t tm_cache_cells(const tm_request *request, const tm_layer *layer);

// For one token in one layer, whether the layer holds that cache or only reads it.
int64_t tm_token_cache_bytes(const tm_request *request, const tm_layer *layer);

// For one token, once so much of the context is in use.
int64_t tm_mask_bytes(const tm_request *request, int64_t used);

// The share of a tensor's matrices that a batch of so many tokens meets, if each picks at random.
double tm_share_met(const tm_weight *weight, double tokens);
