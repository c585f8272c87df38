// Device memory, pinned memory, and copies between them. New memory is all NaNs.
#include <stdlib.h>
#include <string.h>

#include "inside.h"

enum { MOST_PINNED = 8, PAGE = 4096 };

buffer buffers[MOST_BUFFERS];

static buffer pinned[MOST_PINNED];
static size_t allocated, last_number;

static size_t all_bytes(void) {
    return simulated_cuda.memory_bytes ? (size_t)simulated_cuda.memory_bytes : 1 << 30;
}

CUresult cuMemGetInfo(size_t *unused, size_t *total) {
    MAY_FAIL;
    current_capability();
    *total = all_bytes();
    *unused = *total - allocated;
    return CUDA_SUCCESS;
}

// Numbers are reused as late as can be, so that a stale address finds nothing.
CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize) {
    MAY_FAIL;
    DEMAND(bytesize > 0);
    if (allocated + bytesize > all_bytes()) return CUDA_ERROR_OUT_OF_MEMORY;
    do last_number = last_number % (MOST_BUFFERS - 1) + 1;
    while (buffers[last_number].bytes);
    buffers[last_number] = (buffer){memset(make_object(bytesize), 0xff, bytesize), bytesize};
    allocated += bytesize;
    simulated_cuda.allocations++;
    *dptr = DEVICE_ADDRESS | (uint64_t)last_number << OFFSET_BITS;
    return CUDA_SUCCESS;
}

// It waits for nothing, since the real one need not.
CUresult cuMemFree(CUdeviceptr dptr) {
    LOCKED;
    buffer *own = &buffers[(dptr >> OFFSET_BITS) % MOST_BUFFERS];
    DEMAND(reach(dptr, 1, 1) == own->data);
    allocated -= own->bytes;
    free_object(own->data);
    *own = (buffer){0};
    return CUDA_SUCCESS;
}

static buffer *find_pinned(const void *start) {
    for (buffer *own = pinned; own < pinned + MOST_PINNED; own++)
        if (own->data == start) return own;
    violation("no such pinned memory, or too many pieces");
}

CUresult cuMemAllocHost(void **pp, size_t bytesize) {
    MAY_FAIL;
    current_capability();
    const int failed = posix_memalign(pp, PAGE, bytesize);
    DEMAND(bytesize > 0 && !failed);
    *find_pinned(NULL) = (buffer){memset(*pp, 0xff, bytesize), bytesize};
    simulated_cuda.open_objects++;
    simulated_cuda.pinnings++;
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *p) {
    LOCKED;
    DEMAND(p && is_idle());
    *find_pinned(p) = (buffer){0};
    free_object(p);
    return CUDA_SUCCESS;
}

static bool is_pinned(const void *host, size_t bytes) {
    for (const buffer *own = pinned; own < pinned + MOST_PINNED; own++) {
        const size_t offset = (uintptr_t)host - (uintptr_t)own->data;
        if (offset >= own->bytes) continue;
        DEMAND(offset + bytes <= own->bytes);
        return true;
    }
    return false;
}

typedef struct copy {
    CUdeviceptr device;
    void *host;
    size_t bytes;
    bool is_upload;
} copy;

static void run_copy(const void *data) {
    const copy *own = data;
    void *device = reach(own->device, own->bytes, 1);
    memcpy(own->is_upload ? device : own->host, own->is_upload ? own->host : device, own->bytes);
}

// With pageable memory the real one may wait for its stream, and this one does.
static CUresult start_copy(CUstream stream, copy own) {
    enqueue(stream, true, run_copy, &own, sizeof own);
    if (is_pinned(own.host, own.bytes)) return CUDA_SUCCESS;
    simulated_cuda.pageable_copies++;
    finish(stream);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount,
                           CUstream hStream) {
    MAY_FAIL;
    simulated_cuda.bytes_sent += (int64_t)ByteCount;
    return start_copy(hStream, (copy){dstDevice, (void *)srcHost, ByteCount, true});
}

CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream) {
    MAY_FAIL;
    return start_copy(hStream, (copy){srcDevice, dstHost, ByteCount, false});
}
