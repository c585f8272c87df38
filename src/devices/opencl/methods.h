// The ways in which OpenCL multiplies a slice.
#pragma once

#include "devices/opencl/driver.h"

enum { TM_MOST_OPENCL_METHODS = 16 };

// Those within the device's limits, the untuned choices first. Returns their count.
size_t tm_opencl_methods(const tm_opencl_info *info, bool has_clblast,
                         tm_gpu_method methods[TM_MOST_OPENCL_METHODS]);

bool tm_opencl_supports(const tm_gpu_method *method, const tm_type *type);

// `*done` needs releasing, unless it stays NULL, whatever the status.
tunemul_status tm_opencl_multiply(tm_opencl *cl, const tm_gpu_method *method,
                                  const tm_gpu_slice *slice, cl_event *done);
