// Decoding a slice's weights on the device, and multiplying them with CLBlast.
#pragma once

#include "devices/opencl/programs.h"

// The work-group of our kernels here.
enum { TM_GEMM_GROUP = 64 };

// Decodes the slice's weights to dense F32 rows in `values`.
tunemul_status tm_opencl_expand(tm_opencl *cl, const tm_gpu_slice *slice, void *values);

// Multiplies by such rows.
tunemul_status tm_opencl_sgemm_floats(tm_opencl *cl, const tm_gpu_slice *slice, void *values,
                                      cl_event *done);

tunemul_status tm_opencl_sgemm(tm_opencl *cl, const tm_gpu_slice *slice, cl_event *done);
tunemul_status tm_opencl_hgemm(tm_opencl *cl, const tm_gpu_slice *slice, cl_event *done);
