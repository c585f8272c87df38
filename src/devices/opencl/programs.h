// Building our kernels, each when it is first needed, and starting them.
#pragma once

#include "devices/opencl/driver.h"

// A file of kernels/ and its build options.
typedef struct tm_opencl_kernel {
    const char *name;
    int across, down;  // the work-group
    int rows, columns; // of each work-item's outputs, where the kernel asks
} tm_opencl_kernel;

typedef struct tm_opencl_call {
    const tm_opencl_kernel *kernel; // static
    const tm_type *type;
    int64_t groups[2]; // work-groups along each side
    struct {
        void *buffer; // if NULL, the argument is the number
        int64_t number;
    } arguments[8];
    size_t argument_count;
} tm_opencl_call;

bool tm_opencl_has_decoder(const tm_type *type);

// On TM_KERNELS. `done` may be NULL.
tunemul_status tm_opencl_start(tm_opencl *cl, const tm_opencl_call *call, cl_event *done);

void tm_opencl_free_kernels(tm_opencl *cl);
