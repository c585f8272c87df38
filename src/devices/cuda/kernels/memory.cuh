// Every access to memory goes through here. The tests replace this file alone, with one that checks
// bounds and alignment, and compile the rest for the host.
#pragma once

#include <cuda_fp16.h>

#include "devices/cuda/kernels/arguments.h"

#define TM_DEVICE __device__ __forceinline__
#define TM_UNROLL _Pragma("unroll")
#define TM_ROLL _Pragma("unroll 1")

// Naming the blocks that must fit at once stops the compiler from spilling in order to fit more.
#define TM_KERNEL(name, blocks)                                                                    \
    extern "C" __global__ void __launch_bounds__(TM_BLOCK_THREADS, blocks)                         \
        name(const tm_cuda_arguments a)

// Of what the kernel does not write.
template <typename T> TM_DEVICE T load(const void *array, int index) {
    return __ldg(static_cast<const T *>(array) + index);
}

// Weights are the first to leave the caches, so that activations stay.
TM_DEVICE uint4 load_weights(const void *array, int index) {
    return __ldcs(static_cast<const uint4 *>(array) + index);
}

// Of shared memory, or of what the kernel also writes.
template <typename T> TM_DEVICE T load_written(const void *array, int index) {
    return static_cast<const T *>(array)[index];
}

template <typename T> TM_DEVICE void store(void *array, int index, T value) {
    static_cast<T *>(array)[index] = value;
}

// This warp's own shared memory.
template <int Vectors> TM_DEVICE uint4 *warp_memory() {
    __shared__ uint4 memory[TM_BLOCK_WARPS][Vectors];
    return memory[threadIdx.x / TM_WARP];
}
