// Devices, contexts, modules and injected faults.
#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "inside.h"

cuda_simulation simulated_cuda;

enum { MOST_DEVICES = 8 };

struct CUctx_st {
    int capability, holds;
};

static pthread_mutex_t big_lock = PTHREAD_MUTEX_INITIALIZER;
static struct CUctx_st contexts[MOST_DEVICES];
static int device_count;
static _Thread_local CUcontext current;

void violation(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("The simulated GPU was misused: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    abort();
}

int lock(void) { return pthread_mutex_lock(&big_lock); }

void unlock(const int *held) {
    (void)held;
    pthread_mutex_unlock(&big_lock);
}

bool is_lost(void) {
    return simulated_cuda.is_fatal && simulated_cuda.failing_call > 0 &&
           simulated_cuda.calls >= simulated_cuda.failing_call;
}

unsigned injected_error(const char *function) {
    const char *only = simulated_cuda.failing_function;
    if (is_lost()) return simulated_cuda.error;
    if (only && strncmp(function, only, strlen(only)) != 0) return 0;
    return ++simulated_cuda.calls == simulated_cuda.failing_call ? simulated_cuda.error : 0;
}

int current_capability(void) {
    DEMAND(current && current->holds > 0);
    return current->capability;
}

void *make_object(size_t bytes) {
    current_capability();
    void *object = malloc(bytes);
    DEMAND(object);
    simulated_cuda.open_objects++;
    return memset(object, 0, bytes);
}

void free_object(void *object) {
    current_capability();
    simulated_cuda.open_objects--;
    free(object);
}

CUresult cuDriverGetVersion(int *driverVersion) {
    const char *given = getenv("SIMULATED_CUDA_VERSION");
    *driverVersion = given ? (int)strtol(given, NULL, 10) : CUDA_VERSION;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **pStr) {
    *pStr = error == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory"
            : error == CUDA_ERROR_NO_DEVICE   ? "no device"
                                              : NULL;
    return *pStr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuInit(unsigned Flags) {
    MAY_FAIL;
    DEMAND(Flags == 0);
    const char *list = getenv("SIMULATED_CUDA_DEVICES");
    if (!list) list = "90";
    for (device_count = 0; *list && device_count < MOST_DEVICES; device_count++) {
        char *end;
        contexts[device_count].capability = (int)strtol(list, &end, 10);
        list = end + (*end == ',');
    }
    return device_count > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDeviceGetCount(int *count) {
    MAY_FAIL;
    *count = device_count;
    return CUDA_SUCCESS;
}

// Handles differ from ordinals, so that one cannot pass for the other.
static CUcontext context_of(CUdevice device) {
    DEMAND(device < 0 && ~device < device_count);
    return &contexts[~device];
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    MAY_FAIL;
    *device = ~ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev) {
    MAY_FAIL;
    snprintf(name, (size_t)len, "Simulated SM%d", context_of(dev)->capability);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev) {
    MAY_FAIL;
    const int capability = context_of(dev)->capability;
    switch (attrib) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *pi = capability / 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *pi = capability % 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE: *pi = CU_COMPUTEMODE_DEFAULT; break;
    case CU_DEVICE_ATTRIBUTE_INTEGRATED: *pi = 0; break;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: *pi = 4096; break;
    default: violation("attribute %d is not simulated", attrib);
    }
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice dev) {
    MAY_FAIL;
    context_of(dev);
    *bytes = simulated_cuda.memory_bytes ? (size_t)simulated_cuda.memory_bytes : 1 << 30;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev) {
    MAY_FAIL;
    *pctx = context_of(dev);
    (*pctx)->holds++;
    simulated_cuda.open_objects++;
    simulated_cuda.opened_device = ~dev;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev) {
    LOCKED;
    const int holds = context_of(dev)->holds--;
    DEMAND(holds > 0 && !current);
    simulated_cuda.open_objects--;
    return CUDA_SUCCESS;
}

static _Thread_local int depth;

CUresult cuCtxPushCurrent(CUcontext ctx) {
    LOCKED;
    DEMAND(ctx && ctx->holds > 0 && (!current || current == ctx));
    current = ctx;
    depth++;
    simulated_cuda.context_depth++;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *pctx) {
    LOCKED;
    DEMAND(current);
    *pctx = current;
    if (--depth == 0) current = NULL;
    simulated_cuda.context_depth--;
    return CUDA_SUCCESS;
}

struct CUmod_st {
    void *library;
};

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    MAY_FAIL;
    static const uint32_t fat_binary = 0xba55ed50;
    DEMAND(memcmp(image, &fat_binary, sizeof fat_binary) == 0 ||
           strncmp(image, "no device code", strlen("no device code")) == 0);
    *module = make_object(sizeof **module);
    (*module)->library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    DEMAND((*module)->library);
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule hmod) {
    LOCKED;
    DEMAND(is_idle());
    dlclose(hmod->library);
    free_object(hmod);
    return CUDA_SUCCESS;
}

static void do_nothing(tm_cuda_arguments arguments) { (void)arguments; }

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name) {
    MAY_FAIL;
    current_capability();
    const char *wrong = getenv("SIMULATED_CUDA_WRONG_KERNEL");
    *hfunc = wrong && strcmp(wrong, name) == 0 ? (void *)do_nothing : dlsym(hmod->library, name);
    return *hfunc ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

typedef struct launch {
    kernel_body *body;
    unsigned blocks;
    tm_cuda_arguments arguments;
} launch;

static void run_launch(const void *data) {
    const launch *own = data;
    run_grid(own->body, own->blocks, &own->arguments);
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                        unsigned sharedMemBytes, CUstream hStream, void **kernelParams,
                        void **extra) {
    MAY_FAIL;
    DEMAND(f && gridDimX > 0 && gridDimX <= INT32_MAX && gridDimY == 1 && gridDimZ == 1);
    DEMAND(blockDimX == TM_BLOCK_THREADS && blockDimY == 1 && blockDimZ == 1);
    DEMAND(sharedMemBytes == 0 && !extra);
    simulated_cuda.launches++;
    const launch own = {(kernel_body *)f, gridDimX, *(const tm_cuda_arguments *)kernelParams[0]};
    enqueue(hStream, false, run_launch, &own, sizeof own);
    return CUDA_SUCCESS;
}
