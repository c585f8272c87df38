// Weights that stay on a device, in as many buffers as its largest allocation makes necessary.
#pragma once

#include "backends/packed.h"
#include "devices/gpu/gpu.h"

struct tm_resident {
    tm_gpu *gpu;         // held
    int64_t buffer_rows; // of each buffer but the last; rows are numbered through all matrices
    int64_t buffer_count;
    tm_gpu_buffer buffers[];
};

// Call it during a turn. TUNEMUL_UNSUPPORTED if there is no room and TUNEMUL_NO_MEMORY if the host
// has none, neither of which is a fault of the device.
tunemul_status tm_resident_upload(tm_gpu *gpu, const tunemul_product *product,
                                  tm_resident **resident);
