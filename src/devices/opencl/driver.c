#include "devices/opencl/driver.h"

#include <stdlib.h>

#include "base/signals.h"
#include "base/size.h"
#include "base/threads.h"
#include "devices/opencl/methods.h"
#include "devices/opencl/programs.h"

typedef struct shared_context {
    struct shared_context *next;
    cl_device_id id;
    cl_context context;
} shared_context;

static tm_lock contexts_lock = TM_UNLOCKED;
static shared_context *contexts;

static tunemul_status add_context(cl_device_id id, cl_context *context) {
    shared_context *added = malloc(sizeof *added);
    if (!added) return TM_OUT_OF_MEMORY();
    cl_int code;
    tm_signals_save();
    *context = tm_cl.CreateContext(NULL, 1, &id, NULL, NULL, &code);
    tm_signals_restore();
    *added = (shared_context){contexts, id, *context};
    if (*context) contexts = added;
    else free(added);
    return tm_cl_check(code, "open the device");
}

// CLBlast keeps programs, and with them their context, until the process ends. So each device gets
// one context for all time, where one for each use would pile up.
static tunemul_status find_context(cl_device_id id, cl_context *context) {
    tm_lock_take(&contexts_lock);
    shared_context *found = contexts;
    while (found && found->id != id) found = found->next;
    if (found) *context = found->context;
    const tunemul_status status = found ? TUNEMUL_OK : add_context(id, context);
    tm_lock_release(&contexts_lock);
    return status;
}

static tunemul_status start(tm_opencl *cl) {
    TM_TRY(find_context(cl->info.id, &cl->context));
    for (int queue = 0; queue < TM_QUEUES; queue++) {
        cl_int code;
        cl->queues[queue] = tm_cl.CreateCommandQueue(cl->context, cl->info.id, 0, &code);
        TM_TRY(tm_cl_check(code, "make a command queue"));
    }
    return TUNEMUL_OK;
}

static tunemul_status allocate(void *device, int64_t bytes, void **buffer) {
    tm_opencl *cl = device;
    if (!cl->context) TM_TRY(start(cl));
    cl_int code;
    *buffer = tm_cl.CreateBuffer(cl->context, CL_MEM_READ_WRITE, (size_t)bytes, NULL, &code);
    return tm_cl_check(code, "allocate a buffer");
}

static void release(void *device, void *buffer) {
    (void)device;
    tm_cl.ReleaseMemObject(buffer);
}

// A command need not start, and another queue must not wait for it, until its queue is flushed.
static tunemul_status submit(const tm_opencl *cl, tm_queue queue, tunemul_status status,
                             cl_event event, void **done) {
    if (status == TUNEMUL_OK)
        status = tm_cl_check(tm_cl.Flush(cl->queues[queue]), "start a command");
    if (status == TUNEMUL_OK) *done = event;
    else if (event) tm_cl.ReleaseEvent(event);
    return status;
}

static tunemul_status upload(void *device, tm_queue queue, void *buffer, const void *host,
                             int64_t bytes, void **done) {
    const tm_opencl *cl = device;
    cl_event event = NULL;
    const cl_int code = tm_cl.EnqueueWriteBuffer(cl->queues[queue], buffer, CL_FALSE, 0,
                                                 (size_t)bytes, host, 0, NULL, &event);
    return submit(cl, queue, tm_cl_check(code, "send an operand"), event, done);
}

static tunemul_status download(void *device, tm_queue queue, void *host, void *buffer,
                               int64_t bytes, void **done) {
    const tm_opencl *cl = device;
    cl_event event = NULL;
    const cl_int code = tm_cl.EnqueueReadBuffer(cl->queues[queue], buffer, CL_FALSE, 0,
                                                (size_t)bytes, host, 0, NULL, &event);
    return submit(cl, queue, tm_cl_check(code, "fetch a result"), event, done);
}

static bool supports(void *device, const tm_gpu_method *method, const tm_type *type) {
    (void)device;
    return tm_opencl_supports(method, type);
}

static tunemul_status multiply(void *device, const tm_gpu_method *method, const tm_gpu_slice *slice,
                               void **done) {
    cl_event event = NULL;
    const tunemul_status status = tm_opencl_multiply(device, method, slice, &event);
    return submit(device, TM_KERNELS, status, event, done);
}

static tunemul_status follow(void *device, tm_queue queue, void *event) {
    const tm_opencl *cl = device;
    cl_event awaited = event;
    return tm_cl_check(tm_cl.EnqueueBarrierWithWaitList(cl->queues[queue], 1, &awaited, NULL),
                       "order two commands");
}

static tunemul_status wait_for(void *device, void *event) {
    (void)device;
    cl_event awaited = event;
    return tm_cl_check(tm_cl.WaitForEvents(1, &awaited), "finish a command");
}

static void drop(void *device, void *event) {
    (void)device;
    tm_cl.ReleaseEvent(event);
}

static void drain(void *device) {
    const tm_opencl *cl = device;
    for (int queue = 0; queue < TM_QUEUES; queue++)
        if (cl->queues[queue]) tm_cl.Finish(cl->queues[queue]);
}

// Heuristic: where the driver does not say, the display and other programs may hold half of a card.
static int64_t usable_bytes(const tm_opencl_info *info) {
    const int64_t bytes = tm_opencl_free_bytes(info);
    return bytes >= 0 ? bytes : info->memory_bytes / 2;
}

static tunemul_status free_bytes(void *device, int64_t *bytes) {
    *bytes = usable_bytes(&((tm_opencl *)device)->info);
    return TUNEMUL_OK;
}

static void close_device(void *device) {
    tm_opencl *cl = device;
    tm_opencl_free_kernels(cl);
    for (int queue = 0; queue < TM_QUEUES; queue++)
        if (cl->queues[queue]) tm_cl.ReleaseCommandQueue(cl->queues[queue]);
    free(cl);
}

tunemul_status tm_opencl_open(const void *info, tm_gpu *gpu) {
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
                                         .free_bytes = free_bytes};
    tm_opencl *cl = malloc(sizeof *cl);
    if (!cl) return TM_OUT_OF_MEMORY();
    *cl = (tm_opencl){.info = *(const tm_opencl_info *)info, .pool = &gpu->pool};
    gpu->driver = &driver;
    gpu->device = cl;
    gpu->is_cpu = cl->info.is_cpu;
    gpu->is_integrated = cl->info.is_integrated;
    gpu->total_bytes = cl->info.memory_bytes;
    gpu->free_bytes = tm_max(0, tm_opencl_free_bytes(&cl->info));
    gpu->usable_bytes = usable_bytes(&cl->info);
    gpu->largest_buffer = cl->info.largest_buffer;
    return TUNEMUL_OK;
}
