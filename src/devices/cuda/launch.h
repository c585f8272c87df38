// Finding the kernels in the module, and starting them.
#pragma once

#include "devices/cuda/kernels/arguments.h"
#include "devices/cuda/library.h"
#include "types/type.h"

typedef struct tm_cuda_type_kernels {
    CUfunction one_row, more_rows;
    CUfunction quantize, expand; // only for a quantized type
} tm_cuda_type_kernels;

typedef struct tm_cuda_program {
    CUmodule module;
    CUfunction round_to_halves, round_to_bfloats, widen_bfloats, undo_shifts;
    tm_cuda_type_kernels *types; // in the order of tm_all_types
} tm_cuda_program;

// The program starts zeroed, and needs freeing whatever the status.
tunemul_status tm_cuda_program_load(const void *image, tm_cuda_program *program);
void tm_cuda_program_free(tm_cuda_program *program);

// NULL for a type that the module has no kernels for.
const tm_cuda_type_kernels *tm_cuda_kernels_of(const tm_cuda_program *program, const tm_type *type);

// With at least that many warps.
tunemul_status tm_cuda_launch(CUstream stream, CUfunction kernel, int64_t warps,
                              const tm_cuda_arguments *arguments);
