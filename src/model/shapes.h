// Which products a model runs.
#pragma once

#include "model/model.h"

// Sets the model's shapes from its tensors and metadata.
tunemul_status tm_model_find_shapes(tm_model *model);
