// CUDA's devices, and the choice of one. This header needs none of CUDA's.
#pragma once

#include "base/status.h"

enum { TM_MOST_CUDA_DEVICES = 64, TM_CUDA_TEXT_BYTES = 128 };

#define TM_CUDA_DEVICE_VARIABLE "TUNEMUL_CUDA_DEVICE"

typedef struct tm_cuda_info {
    int index, id;  // its place among those that CUDA_VISIBLE_DEVICES leaves, and its CUdevice
    int capability; // 75 for compute capability 7.5
    char name[TM_CUDA_TEXT_BYTES];
    const char *obstacle; // why it cannot be used, or NULL
    int64_t memory_bytes;
    bool is_integrated;
} tm_cuda_info;

typedef struct tm_cuda_list {
    char driver[TM_CUDA_TEXT_BYTES];
    int count;
    tm_cuda_info items[TM_MOST_CUDA_DEVICES];
} tm_cuda_list;

// Chooses the first usable device that the variable allows. If there is none it says why, with
// TUNEMUL_UNSUPPORTED, and the list still holds all that were found.
tunemul_status tm_cuda_find_devices(tm_cuda_list *list, const tm_cuda_info **chosen);
