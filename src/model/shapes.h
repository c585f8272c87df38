// Which matmuls a model runs.
#pragma once

#include "model/header.h"

// Sets the model's shapes from its tensors and metadata.
tunemul_status tm_model_find_shapes(tm_model *model);

// Whether the embedding table serves as the output layer too.
bool tm_model_is_tied(const tm_model *model);

// How many of the tensor's matrices one token is multiplied by: 0 for a norm or a table.
int64_t tm_matrices_used(const tm_model *model, const tm_tensor *tensor, bool tied);
