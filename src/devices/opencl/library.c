#include "devices/opencl/library.h"

#include "devices/gpu/loader.h"

tm_opencl_functions tm_cl;
tm_clblast_functions tm_clblast;

#define OPENCL_SYMBOL(name) {"cl" #name, (void **)&tm_cl.name},
#define CLBLAST_SYMBOL(name) {"CLBlast" #name, (void **)&tm_clblast.name},

tunemul_status tm_opencl_load(void) {
    static const tm_symbol symbols[] = {TM_OPENCL_FUNCTIONS(OPENCL_SYMBOL)};
    static bool loaded;
    static _Atomic int64_t first_user;
    if (tm_gpu_was_forked(&first_user))
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "it was loaded before this process was forked");
    return tm_gpu_load("libOpenCL.so.1", symbols, TM_COUNT(symbols), &loaded);
}

tunemul_status tm_clblast_load(void) {
    static const tm_symbol symbols[] = {TM_CLBLAST_FUNCTIONS(CLBLAST_SYMBOL)};
    static bool loaded;
    return tm_gpu_load("libclblast.so.1", symbols, TM_COUNT(symbols), &loaded);
}

tunemul_status tm_cl_check(cl_int code, const char *action) {
    static const struct {
        cl_int code;
        tunemul_status status;
        const char *cause;
    } known[] = {
        {CL_DEVICE_NOT_AVAILABLE, TUNEMUL_FAILED, "the device is not available"},
        {CL_COMPILER_NOT_AVAILABLE, TUNEMUL_FAILED, "the driver has no compiler"},
        {CL_MEM_OBJECT_ALLOCATION_FAILURE, TUNEMUL_FAILED, "the device is out of memory"},
        {CL_OUT_OF_RESOURCES, TUNEMUL_FAILED, "the device is out of resources, or was lost"},
        {CL_OUT_OF_HOST_MEMORY, TUNEMUL_FAILED, "the driver is out of host memory"},
        {CL_BUILD_PROGRAM_FAILURE, TUNEMUL_FAILED, "the build failed"},
        {CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, TUNEMUL_FAILED,
         "a command failed, as when the device is lost"},
        {CL_INVALID_WORK_GROUP_SIZE, TUNEMUL_UNSUPPORTED, "its work-group is too large"},
        {CL_INVALID_WORK_ITEM_SIZE, TUNEMUL_UNSUPPORTED, "its work-group is too large"},
        {CLBlastInvalidLocalMemUsage, TUNEMUL_UNSUPPORTED, "it needs too much local memory"},
        {CLBlastNoHalfPrecision, TUNEMUL_UNSUPPORTED, "the device lacks half precision"},
    };
    if (code == CL_SUCCESS) return TUNEMUL_OK;
    for (size_t i = 0; i < TM_COUNT(known); i++)
        if (known[i].code == code)
            return TM_FAIL(known[i].status, "cannot %s: %s (OpenCL error %d)", action,
                           known[i].cause, code);
    return TM_FAIL(TUNEMUL_FAILED, "cannot %s: OpenCL error %d", action, code);
}

tunemul_status tm_cl_check_kernel(cl_int code, const char *action) {
    const tunemul_status status = tm_cl_check(code, action);
    return code == CL_BUILD_PROGRAM_FAILURE || code == CL_OUT_OF_RESOURCES ? TUNEMUL_INVALID
                                                                           : status;
}
