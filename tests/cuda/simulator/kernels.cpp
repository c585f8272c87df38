// The real kernels, compiled for the host. This takes the place of kernels/memory.cuh, and of the
// intrinsics, as CUDA's Math API defines them. Half precision is the toolkit's own code.
#include <cuda_fp16.h>
#include <math.h>
#include <string.h>

extern "C" {
#include "inside.h"
}

#define TM_DEVICE inline
#define TM_UNROLL
#define TM_ROLL
#define TM_KERNEL(name, blocks) extern "C" void name(const tm_cuda_arguments a)

#define threadIdx running_thread
#define blockIdx running_block

// A GPU faults unless an access is aligned to its size.
template <typename T> static void *item(const void *array, int index) {
    return reach(reinterpret_cast<uintptr_t>(array) + uint64_t(index) * sizeof(T), sizeof(T),
                 sizeof(T));
}

template <typename T> static T read_as(const void *bytes) {
    T value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

template <typename T> static T load(const void *array, int index) {
    return read_as<T>(item<T>(array, index));
}

template <typename T> static T load_written(const void *array, int index) {
    return load<T>(array, index);
}

static uint4 load_weights(const void *array, int index) { return load<uint4>(array, index); }

template <typename T> static void store(void *array, int index, T value) {
    memcpy(item<T>(array, index), &value, sizeof value);
}

template <int Vectors> static uint4 *warp_memory() {
    static_assert(Vectors * TM_VECTOR_BYTES * TM_BLOCK_WARPS <= 48 << 10, "a block's limit");
    buffers[0].bytes = sizeof(uint4) * Vectors;
    return reinterpret_cast<uint4 *>(DEVICE_ADDRESS); // NOLINT(performance-no-int-to-ptr)
}

static int min(int a, int b) { return a < b ? a : b; }
static int max(int a, int b) { return a > b ? a : b; }

// NOLINTBEGIN(bugprone-reserved-identifier): CUDA's names
static int __float_as_int(float value) { return read_as<int>(&value); }
static unsigned __float_as_uint(float value) { return read_as<unsigned>(&value); }
static float __int_as_float(int bits) { return read_as<float>(&bits); }
static float __uint_as_float(unsigned bits) { return read_as<float>(&bits); }

static int __float2int_rn(float value) {
    if (isnan(value)) return 0;
    DEMAND(fabsf(value) < 0x1p31F);
    return int(lrintf(value));
}

static int __dp4a(int a, int b, int sum) {
    for (int shift = 0; shift < 32; shift += 8) sum += int8_t(a >> shift) * int8_t(b >> shift);
    return sum;
}

// The instruction gives a selector's top bit a meaning that the intrinsic does not promise.
static unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
    DEMAND((selectors & 0x8888) == 0);
    const uint64_t bytes = uint64_t(high) << 32 | low;
    unsigned result = 0;
    for (int i = 0; i < 4; i++)
        result |= unsigned(bytes >> 8 * (selectors >> 4 * i & 7) & 255) << 8 * i;
    return result;
}

static unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
    return unsigned((uint64_t(high) << 32 | low) >> (shift & 31));
}

static void __syncwarp() { exchange(0, 0); }

template <typename T> static T __shfl_xor_sync(unsigned lanes, T value, int bits) {
    DEMAND(lanes == UINT32_MAX && bits > 0 && bits < TM_WARP);
    const uint32_t other = exchange(read_as<uint32_t>(&value), bits);
    return read_as<T>(&other);
}
// NOLINTEND(bugprone-reserved-identifier)

#include "devices/cuda/kernels/kernels.cu" // NOLINT(bugprone-suspicious-include)
