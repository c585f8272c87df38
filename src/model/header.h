// A model as its header describes it. No weights are read.
#pragma once

#include <jansson.h>

#include "base/text.h"

enum { TM_TENSOR_SIDES = 4, TM_TENSOR_NAME_BYTES = 192, TM_MAX_LAYERS = 4096 };

// Far beyond any real model: it bounds the memory that a false header takes.
enum { TM_MOST_TENSORS = 1 << 18 };

typedef struct tm_tensor {
    char name[TM_TENSOR_NAME_BYTES]; // as GGUF would have it
    tunemul_type type;               // may be unknown to this release
    int64_t sides[TM_TENSOR_SIDES];  // the row length first; those that the file omits are 1
    int dimensions;                  // the sides that the file gives
    int64_t values;
    int64_t bytes;  // for an unknown type, all up to the next tensor
    int64_t offset; // from the start of its shard's data, or of a GGJT file
} tm_tensor;

typedef struct tm_model_shape {
    tunemul_shape shape; // its type may be one that cannot be multiplied
    int64_t count;       // matrices, each expert apart; for attention, layers
    int64_t bytes;       // of all those matrices; 0 for attention
    double token_bytes;  // about what one token reads: the shape's share of the time
} tm_model_shape;

// Of this list, the metadata keeps the length.
#define TM_MERGES_KEY "tokenizer.ggml.merges"

// Text in it is as the file has it, and may be any bytes.
typedef struct tm_model {
    // Under GGUF's keys: numbers, short strings, and arrays with at most a number for each layer.
    json_t *metadata;
    const char *architecture; // NULL if there is none
    int64_t layers;           // 0 if the header does not say
    int64_t files;            // 0 for a preset
    int64_t parameters, weight_bytes;
    tm_tensor *tensors;
    size_t tensor_count;
    tm_model_shape *shapes; // by falling token_bytes
    size_t shape_count;
} tm_model;

void tm_model_free(tm_model *model);

// The architecture's own key, given as "attention.head_count". NULL if it is missing.
const json_t *tm_model_key(const tm_model *model, const char *key);

// A count under such a key, which holds one for all layers or one for each.
int64_t tm_model_count(const tm_model *model, const char *key, int64_t layer, int64_t otherwise);

// For readers. Works out the tensor's values and, for a known type, its bytes.
tunemul_status tm_model_add_tensor(tm_model *model, const tm_tensor *tensor);
