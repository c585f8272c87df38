// The objects that ggml sees: a registry, its device, the device's buffer type and its backends.
#pragma once

#include "host.h"

// Fills them in, once the layout is known.
gg_device *device_build(void);

// For the first call, our registry. For any later one, an empty one: ggml would list the device
// again.
gg_registry *device_registry(void);
