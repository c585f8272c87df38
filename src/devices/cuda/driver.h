// An open CUDA device: its streams, and its commands as the shared GPU code wants them.
#pragma once

#include "devices/cuda/devices.h"
#include "devices/cuda/launch.h"
#include "devices/cuda/module.h"
#include "devices/gpu/gpu.h"

typedef struct tm_cuda {
    tm_cuda_info info;
    tm_gpu_pool *pool;
    CUcontext context; // the device's primary one, which all of the process shares
    CUstream streams[TM_QUEUES];
    tm_cuda_program kernels;
    cublasHandle_t cublas; // NULL until it is needed
    void *pinned;
    int64_t pinned_bytes;
} tm_cuda;

// TUNEMUL_UNSUPPORTED if the device cannot be opened. Its `device` is a tm_cuda.
tunemul_status tm_cuda_acquire(const tm_cuda_info *info, const tm_cuda_module *module,
                               tm_gpu **gpu);

// Makes the device's context this thread's current one until tm_cuda_leave, which passes `status`
// on. Every call to the driver or to cuBLAS lies between the two.
tunemul_status tm_cuda_enter(const tm_cuda *cuda);
tunemul_status tm_cuda_leave(tunemul_status status);
