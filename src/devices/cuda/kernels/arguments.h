// What the host and the kernels agree on. Every kernel takes the one struct, so no launch can
// disagree with its kernel about the parameters.
#pragma once

#include <stdint.h>

// Raise it with any change to this file or to what a kernel expects: older modules are refused.
enum { TM_CUDA_REVISION = 1 };

// Grids have one dimension. Warps never wait for each other, and those past the end do nothing.
enum { TM_WARP = 32, TM_BLOCK_WARPS = 4, TM_BLOCK_THREADS = TM_WARP * TM_BLOCK_WARPS };

enum {
    TM_CUDA_UNIT = 32,        // values that share an activation scale, and that one lane decodes
    TM_VECTOR_BYTES = 16,     // of the widest load; buffers are a whole number of these
    TM_FUSED_ROWS = 8,        // of X, for one warp
    TM_FUSED_COLUMNS = 2,     // likewise of W
    TM_RESCALED_COLUMNS = 256 // of one row of Y, for one warp
};

// Matrices are dense, and K is a multiple of TM_CUDA_UNIT.
typedef struct tm_cuda_arguments {
    const void *w, *x;
    void *y;
    void *x_codes, *x_scales;  // X quantized to 8 bits
    void *x_narrow, *expanded; // X and W as cuBLAS takes them
    void *x_shifts, *w_shifts; // for each row, the power of two that it was scaled by; or NULL
    int32_t rows, columns, k;
} tm_cuda_arguments;
