// Work on one of ggml's devices, as llama.cpp would run it there.
#pragma once

#include "ggml/devices.h"
#include "profiler/engines/engine.h"
#include "profiler/engines/operands.h"

// `api` and the operands must outlast it. `spare_bytes` is of the device.
tunemul_status tm_ggml_engine_open(const tm_ggml_devices *api, gg_device *device,
                                   tm_operands *operands, int64_t spare_bytes,
                                   tm_probe_engine **engine);
