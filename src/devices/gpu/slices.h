// Running a matmul on a device in slices. While one slice is multiplied, the next one's operands
// are sent and the last one's outputs come back.
#pragma once

#include "backends/product.h"
#include "devices/gpu/resident.h"

typedef struct tm_slicing {
    int64_t rows, columns;                   // the most in one slice
    int64_t x_bytes, w_bytes, y_bytes;       // of a slice on the device; no W if it is resident
    int64_t x_staging, w_staging, y_staging; // of a slice on the host, in whole cache lines
    int64_t staging_bytes;                   // of all that are under way
    int64_t workspace_bytes;                 // the same, or 0 if the driver has pinned memory
} tm_slicing;

// False if one row is larger than a slice may be.
bool tm_plan_slices(const tm_gpu *gpu, const tm_gpu_method *method, const tunemul_product *product,
                    tm_slicing *slicing);

// Call it during a turn. After a failure Y may be partly written, and the device is idle.
tunemul_status tm_run_slices(tm_gpu *gpu, const tm_gpu_method *method,
                             const tunemul_product *product, void *workspace);
