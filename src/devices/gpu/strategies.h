// A device's methods as strategies. A matmul that the device fails is redone on the CPU.
#pragma once

#include "backends/backend.h"
#include "devices/gpu/gpu.h"

// Takes over the caller's hold on `gpu`, also on failure. `opened->detail` must name the device and
// its driver. The methods are copied, and untuned an earlier one is preferred.
tunemul_status tm_gpu_add_strategies(tm_gpu *gpu, const tm_gpu_method *methods, size_t count,
                                     const tm_machine *machine, tm_backend_state *opened,
                                     tm_strategies *list);

// The device of such a strategy.
tm_gpu *tm_gpu_of(const tm_strategy *strategy);
