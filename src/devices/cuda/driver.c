#include "devices/cuda/driver.h"

#include <stdlib.h>

#include "base/size.h"
#include "devices/cuda/methods.h"

tunemul_status tm_cuda_enter(const tm_cuda *cuda) {
    return tm_cuda_check(tm_cu.cuCtxPushCurrent(cuda->context), "use the device");
}

tunemul_status tm_cuda_leave(tunemul_status status) {
    CUcontext own;
    tm_cu.cuCtxPopCurrent(&own);
    return status;
}

// For what cannot fail, and must leave the message of an earlier failure alone.
static bool enter_quietly(const tm_cuda *cuda) {
    return tm_cu.cuCtxPushCurrent(cuda->context) == CUDA_SUCCESS;
}

// Kernels read whole vectors, of which the last may start inside the buffer and end past it.
static tunemul_status allocate(void *device, int64_t bytes, void **buffer) {
    TM_TRY(tm_cuda_enter(device));
    CUdeviceptr address = 0;
    const CUresult code = tm_cu.cuMemAlloc(&address, (size_t)tm_round_up(bytes, TM_VECTOR_BYTES));
    *buffer = (void *)address; // NOLINT(performance-no-int-to-ptr): the host never follows it
    return tm_cuda_leave(tm_cuda_check(code, "allocate a buffer"));
}

// Freeing need not wait for kernels, and theirs are the buffers that return to the pool early.
static void release(void *device, void *buffer) {
    const tm_cuda *cuda = device;
    if (!enter_quietly(cuda)) return;
    tm_cu.cuStreamSynchronize(cuda->streams[TM_KERNELS]);
    tm_cu.cuMemFree((CUdeviceptr)buffer);
    tm_cuda_leave(TUNEMUL_OK);
}

// Leaves the context, after a command that started with this status.
static tunemul_status submit(const tm_cuda *cuda, tm_queue queue, tunemul_status status,
                             void **done) {
    CUevent event;
    if (status == TUNEMUL_OK)
        status =
            tm_cuda_check(tm_cu.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), "make an event");
    if (status != TUNEMUL_OK) return tm_cuda_leave(status);
    status = tm_cuda_check(tm_cu.cuEventRecord(event, cuda->streams[queue]), "record an event");
    if (status == TUNEMUL_OK) *done = event;
    else tm_cu.cuEventDestroy(event);
    return tm_cuda_leave(status);
}

static tunemul_status upload(void *device, tm_queue queue, void *buffer, const void *host,
                             int64_t bytes, void **done) {
    const tm_cuda *cuda = device;
    TM_TRY(tm_cuda_enter(cuda));
    const CUresult code =
        tm_cu.cuMemcpyHtoDAsync((CUdeviceptr)buffer, host, (size_t)bytes, cuda->streams[queue]);
    return submit(cuda, queue, tm_cuda_check(code, "send an operand"), done);
}

static tunemul_status download(void *device, tm_queue queue, void *host, void *buffer,
                               int64_t bytes, void **done) {
    const tm_cuda *cuda = device;
    TM_TRY(tm_cuda_enter(cuda));
    const CUresult code =
        tm_cu.cuMemcpyDtoHAsync(host, (CUdeviceptr)buffer, (size_t)bytes, cuda->streams[queue]);
    return submit(cuda, queue, tm_cuda_check(code, "fetch a result"), done);
}

static bool supports(void *device, const tm_gpu_method *method, const tm_type *type) {
    (void)method;
    return tm_cuda_kernels_of(&((const tm_cuda *)device)->kernels, type) != NULL;
}

static tunemul_status multiply(void *device, const tm_gpu_method *method, const tm_gpu_slice *slice,
                               void **done) {
    TM_TRY(tm_cuda_enter(device));
    return submit(device, TM_KERNELS, tm_cuda_multiply(device, method, slice), done);
}

static tunemul_status follow(void *device, tm_queue queue, void *event) {
    const tm_cuda *cuda = device;
    TM_TRY(tm_cuda_enter(cuda));
    return tm_cuda_leave(tm_cuda_check(tm_cu.cuStreamWaitEvent(cuda->streams[queue], event, 0),
                                       "order two commands"));
}

static tunemul_status wait_for(void *device, void *event) {
    TM_TRY(tm_cuda_enter(device));
    return tm_cuda_leave(tm_cuda_check(tm_cu.cuEventSynchronize(event), "finish a command"));
}

static void drop(void *device, void *event) {
    if (!enter_quietly(device)) return;
    tm_cu.cuEventDestroy(event);
    tm_cuda_leave(TUNEMUL_OK);
}

static void drain(void *device) {
    const tm_cuda *cuda = device;
    if (!enter_quietly(cuda)) return;
    for (int queue = 0; queue < TM_QUEUES; queue++) tm_cu.cuStreamSynchronize(cuda->streams[queue]);
    tm_cuda_leave(TUNEMUL_OK);
}

// It is called between matmuls, when no transfer is under way. Pinning is slow, so there is room
// for attention's matmuls to grow.
static tunemul_status pinned(void *device, int64_t bytes, void **memory) {
    tm_cuda *cuda = device;
    if (bytes > cuda->pinned_bytes) {
        TM_TRY(tm_cuda_enter(cuda));
        if (cuda->pinned) tm_cu.cuMemFreeHost(cuda->pinned);
        bytes += bytes / 4;
        const CUresult code = tm_cu.cuMemAllocHost(&cuda->pinned, (size_t)bytes);
        cuda->pinned = code ? NULL : cuda->pinned;
        cuda->pinned_bytes = code ? 0 : bytes;
        TM_TRY(tm_cuda_leave(tm_cuda_check(code, "pin host memory")));
    }
    *memory = cuda->pinned;
    return TUNEMUL_OK;
}

static tunemul_status free_bytes(void *device, int64_t *bytes) {
    TM_TRY(tm_cuda_enter(device));
    size_t unused = 0, all;
    const CUresult code = tm_cu.cuMemGetInfo(&unused, &all);
    *bytes = (int64_t)unused;
    return tm_cuda_leave(tm_cuda_check(code, "ask for the free memory"));
}

static void close_device(void *device) {
    tm_cuda *cuda = device;
    const bool entered = enter_quietly(cuda); // if not, the calls below fail and do no harm
    if (cuda->cublas) tm_cu.cublasDestroy(cuda->cublas);
    if (cuda->pinned) tm_cu.cuMemFreeHost(cuda->pinned);
    for (int queue = 0; queue < TM_QUEUES; queue++)
        if (cuda->streams[queue]) tm_cu.cuStreamDestroy(cuda->streams[queue]);
    tm_cuda_program_free(&cuda->kernels);
    if (entered) tm_cuda_leave(TUNEMUL_OK);
    tm_cu.cuDevicePrimaryCtxRelease(cuda->info.id);
    free(cuda);
}

static tunemul_status start(tm_cuda *cuda, const void *image) {
    TM_TRY(tm_cuda_program_load(image, &cuda->kernels));
    for (int queue = 0; queue < TM_QUEUES; queue++) {
        // Others would take turns with whatever the program does on the default stream.
        CUstream stream;
        TM_TRY(
            tm_cuda_check(tm_cu.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "make a stream"));
        cuda->streams[queue] = stream;
    }
    return TUNEMUL_OK;
}

typedef struct request {
    const tm_cuda_info *info;
    const tm_cuda_module *module;
} request;

static tunemul_status open_device(const void *user, tm_gpu *gpu) {
    static const tm_gpu_driver driver = {.allocate = allocate,
                                         .release = release,
                                         .upload = upload,
                                         .download = download,
                                         .supports = supports,
                                         .multiply = multiply,
                                         .follow = follow,
                                         .wait = wait_for,
                                         .drop = drop,
                                         .drain = drain,
                                         .close = close_device,
                                         .pinned = pinned,
                                         .free_bytes = free_bytes};
    const request *request = user;
    tm_cuda *cuda = malloc(sizeof *cuda);
    if (!cuda) return TM_OUT_OF_MEMORY();
    *cuda = (tm_cuda){.info = *request->info, .pool = &gpu->pool};
    tunemul_status status = tm_cuda_check(
        tm_cu.cuDevicePrimaryCtxRetain(&cuda->context, cuda->info.id), "open the device");
    if (status != TUNEMUL_OK) {
        free(cuda);
        return status;
    }
    status = tm_cuda_enter(cuda);
    if (status == TUNEMUL_OK) status = tm_cuda_leave(start(cuda, request->module->image));
    if (status == TUNEMUL_OK) status = free_bytes(cuda, &gpu->free_bytes);
    if (status != TUNEMUL_OK) {
        close_device(cuda);
        return status;
    }
    gpu->driver = &driver;
    gpu->device = cuda;
    gpu->is_integrated = cuda->info.is_integrated;
    gpu->total_bytes = cuda->info.memory_bytes;
    gpu->usable_bytes = gpu->largest_buffer = gpu->free_bytes;
    return TUNEMUL_OK;
}

tunemul_status tm_cuda_acquire(const tm_cuda_info *info, const tm_cuda_module *module,
                               tm_gpu **gpu) {
    static const char backend[] = "cuda", keys[TM_MOST_CUDA_DEVICES];
    const tunemul_status status =
        tm_gpu_acquire(backend, &keys[info->index], open_device, &(request){info, module}, gpu);
    return status == TUNEMUL_FAILED ? TUNEMUL_UNSUPPORTED : status;
}
