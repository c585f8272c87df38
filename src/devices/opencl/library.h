// The OpenCL loader and CLBlast, loaded at run time.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <clblast_c.h>

#include "base/status.h"

#define TM_OPENCL_FUNCTIONS(ROW)                                                                   \
    ROW(GetPlatformIDs)                                                                            \
    ROW(GetPlatformInfo)                                                                           \
    ROW(GetDeviceIDs)                                                                              \
    ROW(GetDeviceInfo)                                                                             \
    ROW(CreateContext)                                                                             \
    ROW(CreateCommandQueue)                                                                        \
    ROW(ReleaseCommandQueue)                                                                       \
    ROW(Flush)                                                                                     \
    ROW(Finish)                                                                                    \
    ROW(CreateBuffer)                                                                              \
    ROW(ReleaseMemObject)                                                                          \
    ROW(EnqueueWriteBuffer)                                                                        \
    ROW(EnqueueReadBuffer)                                                                         \
    ROW(EnqueueBarrierWithWaitList)                                                                \
    ROW(WaitForEvents)                                                                             \
    ROW(ReleaseEvent)                                                                              \
    ROW(CreateProgramWithSource)                                                                   \
    ROW(CreateProgramWithBinary)                                                                   \
    ROW(BuildProgram)                                                                              \
    ROW(GetProgramInfo)                                                                            \
    ROW(GetProgramBuildInfo)                                                                       \
    ROW(ReleaseProgram)                                                                            \
    ROW(CreateKernel)                                                                              \
    ROW(GetKernelWorkGroupInfo)                                                                    \
    ROW(SetKernelArg)                                                                              \
    ROW(EnqueueNDRangeKernel)                                                                      \
    ROW(ReleaseKernel)

#define TM_CLBLAST_FUNCTIONS(ROW)                                                                  \
    ROW(SGemmTempBufferSize)                                                                       \
    ROW(SgemmWithTempBuffer)                                                                       \
    ROW(HGemmTempBufferSize)                                                                       \
    ROW(HgemmWithTempBuffer)                                                                       \
    ROW(Sgemv)

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name
#define TM_OPENCL_FIELD(name) __typeof__(cl##name) *name;
#define TM_CLBLAST_FIELD(name) __typeof__(CLBlast##name) *name;
// NOLINTEND(bugprone-macro-parentheses)

typedef struct tm_opencl_functions {
    TM_OPENCL_FUNCTIONS(TM_OPENCL_FIELD)
} tm_opencl_functions;

typedef struct tm_clblast_functions {
    TM_CLBLAST_FUNCTIONS(TM_CLBLAST_FIELD)
} tm_clblast_functions;

// Each is set once, when it is first loaded. Tests replace entries to inject faults.
extern tm_opencl_functions tm_cl;
extern tm_clblast_functions tm_clblast;

tunemul_status tm_opencl_load(void);
tunemul_status tm_clblast_load(void);

// Turns an OpenCL or CLBlast code into a status. `action` completes "cannot ...".
tunemul_status tm_cl_check(cl_int code, const char *action);

// The same for building or starting a kernel, with the statuses of a driver's `multiply`.
tunemul_status tm_cl_check_kernel(cl_int code, const char *action);
