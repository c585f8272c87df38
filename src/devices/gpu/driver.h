// What a GPU backend supplies. The pool, residency, slicing and recovery are the same for all.
#pragma once

#include "types/type.h"

// On the device, rows are padded with zeros to a multiple of this many values.
enum { TM_GPU_ROW_MULTIPLE = 32 };

// Commands of one queue run in order. Queues may overlap.
typedef enum tm_queue { TM_UPLOADS, TM_KERNELS, TM_DOWNLOADS, TM_QUEUES } tm_queue;

// One way to multiply. It becomes two strategies: with streamed weights, and with resident ones.
typedef struct tm_gpu_method {
    const char *name;      // static
    int64_t default_up_to; // as in a strategy
    bool expands_weights;  // to at most four bytes each, which makes slices narrower
    const void *detail;    // the driver's own
} tm_gpu_method;

// A dense matmul in device buffers. Every index into X, Y or expanded weights fits 31 bits.
typedef struct tm_gpu_slice {
    const tm_type *type;
    int64_t rows, columns, k;
    void *w, *x, *y;
    int64_t first_w_row;
} tm_gpu_slice;

// Commands start without waiting, and each gives an event in `*done`, which the caller drops.
// From `multiply`, TUNEMUL_UNSUPPORTED means that only this method is too large for the device, and
// TUNEMUL_INVALID that its kernel did not build or start, for which either may be to blame. Only
// `release` may be called by two threads at once.
typedef struct tm_gpu_driver {
    tunemul_status (*allocate)(void *device, int64_t bytes, void **buffer);
    // Commands that still use the buffer must be able to finish.
    void (*release)(void *device, void *buffer);
    tunemul_status (*upload)(void *device, tm_queue queue, void *buffer, const void *host,
                             int64_t bytes, void **done);
    tunemul_status (*download)(void *device, tm_queue queue, void *host, void *buffer,
                               int64_t bytes, void **done);
    bool (*supports)(void *device, const tm_gpu_method *method, const tm_type *type);
    // On TM_KERNELS. It may borrow up to six units from the pool, and return them at once.
    tunemul_status (*multiply)(void *device, const tm_gpu_method *method, const tm_gpu_slice *slice,
                               void **done);
    // Holds the queue's later commands back until the event's has ended.
    tunemul_status (*follow)(void *device, tm_queue queue, void *event);
    // Fails if the event's command did.
    tunemul_status (*wait)(void *device, void *event);
    void (*drop)(void *device, void *event);
    // Returns when no command uses host memory any more, whatever has failed.
    void (*drain)(void *device);
    void (*close)(void *device);
    // Pinned host memory, aligned to a cache line and good until the next call. Slices then all go
    // through it, and `download` must not wait. NULL if they are to go from where they are.
    tunemul_status (*pinned)(void *device, int64_t bytes, void **memory);
    // What is free now, whoever has taken the rest. NULL if the driver does not say.
    tunemul_status (*free_bytes)(void *device, int64_t *bytes);
} tm_gpu_driver;
