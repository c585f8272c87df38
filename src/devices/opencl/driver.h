// An open OpenCL device: its queues, and its commands as the shared GPU code wants them.
#pragma once

#include "devices/gpu/gpu.h"
#include "devices/opencl/devices.h"
#include "devices/opencl/library.h"

typedef struct tm_opencl {
    tm_opencl_info info;
    tm_gpu_pool *pool;
    cl_context context; // NULL, like the queues, until the first buffer is needed
    cl_command_queue queues[TM_QUEUES];
    struct tm_built_kernel *kernels;
    size_t kernel_count;
} tm_opencl;

// A tm_gpu_opener, for a tm_opencl_info. It calls no driver.
tunemul_status tm_opencl_open(const void *info, tm_gpu *gpu);
