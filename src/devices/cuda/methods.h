// The ways in which CUDA multiplies a slice.
#pragma once

#include "devices/cuda/driver.h"

// Those from TM_CUBLAS on need that library.
enum { TM_FUSED, TM_CUBLAS, TM_CUDA_METHODS };

extern const tm_gpu_method tm_cuda_methods[TM_CUDA_METHODS];

// Both start their work on TM_KERNELS, and are called within the device's context.
tunemul_status tm_cuda_multiply(tm_cuda *cuda, const tm_gpu_method *method,
                                const tm_gpu_slice *slice);
// cuBLAS alone, on X and W that both have that element type. Sums and Y are F32.
tunemul_status tm_cuda_gemm(tm_cuda *cuda, cudaDataType elements, const tm_cuda_arguments *product);
