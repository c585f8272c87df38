// Work on one of our backends, as the plug-in would run it there.
#pragma once

#include "profiler/engines/engine.h"
#include "profiler/engines/operands.h"
#include "tune/tuner.h"

// The tuner, the name and the operands must outlast it. `spare_bytes` is of the backend's device.
tunemul_status tm_own_engine_open(const tm_tuner *tuner, const char *backend, tm_operands *operands,
                                  int64_t spare_bytes, tm_probe_engine **engine);

// A strategy that runs on the backend's device, or NULL if it has none.
const tm_strategy *tm_device_strategy(const tm_tuner *tuner, const char *backend);
