// A model as llama.cpp places it: the input, each layer, and the output.
#pragma once

#include "model/header.h"

typedef struct tm_weight {
    const tm_tensor *tensor;
    int64_t used; // the matrices that a token is multiplied by: 0 for a norm or a table
    bool tied;    // the output's use of the input's table
} tm_weight;

// A tied table counts as the input's parameters and bytes, and as the output's operations.
typedef struct tm_type_total {
    tunemul_type type;
    int64_t parameters, bytes;
    int64_t operations; // of one token's matmuls, two for each weight that it meets
} tm_type_total;

typedef struct tm_part {
    tm_weight *weights;
    size_t weight_count;
    tm_type_total *types; // in the order of their first tensors
    size_t type_count;
} tm_part;

// It points into the model, which must outlive it.
typedef struct tm_parts {
    tm_part input, output;
    tm_part *layers;
    int64_t layer_count;
    const tm_tensor *embedding; // the table of tokens; NULL if there is none
} tm_parts;

// `parts` needs freeing whatever the status.
tunemul_status tm_model_parts(const tm_model *model, tm_parts *parts);
void tm_parts_free(tm_parts *parts);

// Whether --n-cpu-moe would move it.
bool tm_is_expert_weight(const tm_weight *weight);

// The rows of one matmul. A matrix for each head counts as one, since they all run at once.
int64_t tm_matmul_rows(const tm_weight *weight);

// What follows a layer's number, as in "attn_q.weight". Outside the layers it is the whole name.
const char *tm_tensor_role(const tm_tensor *tensor);

// The first weight whose role matches the pattern, such as "ffn_down*". NULL if there is none.
const tm_weight *tm_part_find(const tm_part *part, const char *pattern);
