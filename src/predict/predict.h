// One machine's speed and memory, with layers where llama.cpp's flags put them.
#pragma once

#include "model/model.h"
#include "profiler/format/profile.h"

// As tunemul_predict, for an open model and structs of this release's size.
tunemul_status tm_predict(const tm_node *node, const tm_model *model,
                          const tunemul_predict_options *options, tunemul_prediction *prediction);
