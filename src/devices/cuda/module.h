// The module, libtunemul-cuda.so: the kernels, compiled for each architecture.
#pragma once

#include "base/status.h"

// A module of any release starts with `revision`.
typedef struct tm_cuda_module {
    int revision;
    const void *image; // a fat binary
} tm_cuda_module;

// What the module exports.
TUNEMUL_API extern const tm_cuda_module tunemul_cuda_kernels;

// From beside the library that holds this code, or from a program's library folder.
tunemul_status tm_cuda_load_module(const tm_cuda_module **module);
