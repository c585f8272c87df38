// OpenCL's platforms and devices, and the choice of one. This header needs none of OpenCL's.
#pragma once

#include "base/status.h"

enum { TM_OPENCL_TEXT_BYTES = 128 };

typedef struct tm_opencl_info {
    int platform_index, index; // the second counts within the platform, and is -1 if it has none
    char platform[TM_OPENCL_TEXT_BYTES], name[TM_OPENCL_TEXT_BYTES], driver[TM_OPENCL_TEXT_BYTES];
    void *id;
    const char *kind;     // "gpu", "accelerator" or "cpu"
    const char *obstacle; // why it cannot be used, or NULL
    bool is_cpu, is_integrated, has_halves;
    int64_t memory_bytes, largest_buffer, local_bytes, largest_group, largest_sides[2];
} tm_opencl_info;

// Released with free(items), whatever the status.
typedef struct tm_opencl_list {
    tm_opencl_info *items;
    size_t count;
} tm_opencl_list;

tunemul_status tm_opencl_list_devices(tm_opencl_list *list);

// At this moment. Negative if the driver cannot be asked, as is so of most cards but AMD's.
int64_t tm_opencl_free_bytes(const tm_opencl_info *info);

// Follows GGML_OPENCL_PLATFORM and GGML_OPENCL_DEVICE, and prefers a GPU among what they leave.
tunemul_status tm_opencl_choose(const tm_opencl_list *list, const tm_opencl_info **chosen);
bool tm_opencl_choice_is_set(void);
