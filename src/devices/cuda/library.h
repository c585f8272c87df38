// NVIDIA's driver and cuBLAS, loaded at run time. The driver's API lets us leave the calling
// thread's current context as it was, which matters in a program that uses CUDA itself.
#pragma once

#include <cublas_v2.h>
#include <cuda.h>

#include "base/status.h"

#define TM_CUDA_DRIVER_FILE "libcuda.so.1"

// The headers turn some of these names into those of later versions, here and where they are used.
#define TM_CUDA_FUNCTIONS(X)                                                                       \
    X(cuInit)                                                                                      \
    X(cuGetErrorString)                                                                            \
    X(cuDeviceGetCount)                                                                            \
    X(cuDeviceGet)                                                                                 \
    X(cuDeviceGetName)                                                                             \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDeviceTotalMem)                                                                            \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuDevicePrimaryCtxRelease)                                                                   \
    X(cuCtxPushCurrent)                                                                            \
    X(cuCtxPopCurrent)                                                                             \
    X(cuModuleLoadData)                                                                            \
    X(cuModuleUnload)                                                                              \
    X(cuModuleGetFunction)                                                                         \
    X(cuLaunchKernel)                                                                              \
    X(cuMemGetInfo)                                                                                \
    X(cuMemAlloc)                                                                                  \
    X(cuMemFree)                                                                                   \
    X(cuMemAllocHost)                                                                              \
    X(cuMemFreeHost)                                                                               \
    X(cuMemcpyHtoDAsync)                                                                           \
    X(cuMemcpyDtoHAsync)                                                                           \
    X(cuStreamCreate)                                                                              \
    X(cuStreamDestroy)                                                                             \
    X(cuStreamSynchronize)                                                                         \
    X(cuStreamWaitEvent)                                                                           \
    X(cuEventCreate)                                                                               \
    X(cuEventDestroy)                                                                              \
    X(cuEventRecord)                                                                               \
    X(cuEventSynchronize)

#define TM_CUBLAS_FUNCTIONS(X)                                                                     \
    X(cublasCreate) X(cublasDestroy) X(cublasSetStream) X(cublasGemmEx) X(cublasGetStatusString)

// NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration
#define TM_CUDA_POINTER(name) __typeof__(name) *name;

typedef struct tm_cuda_functions {
    TM_CUDA_FUNCTIONS(TM_CUDA_POINTER)
    TM_CUBLAS_FUNCTIONS(TM_CUDA_POINTER)
} tm_cuda_functions;

extern tm_cuda_functions tm_cu;

// Also starts the driver. `version` is that of the newest CUDA that it supports, as in 13000.
tunemul_status tm_cuda_load(int *version);
tunemul_status tm_cublas_load(void);

// A failure's message is "cannot ACTION: CAUSE", and its status TUNEMUL_FAILED.
tunemul_status tm_cuda_check(CUresult code, const char *action);

// As those, but with the statuses that a driver's `multiply` gives.
tunemul_status tm_cuda_check_launch(CUresult code);
tunemul_status tm_cublas_check(cublasStatus_t code, const char *action);
