// Device buffers, reused, within a limit on all that is allocated. Any thread may call.
#pragma once

#include "base/threads.h"
#include "devices/gpu/driver.h"

enum { TM_MOST_IDLE_BUFFERS = 32 };

typedef struct tm_gpu_buffer {
    void *handle; // NULL for none
    int64_t bytes;
} tm_gpu_buffer;

typedef struct tm_gpu_pool {
    const tm_gpu_driver *driver;
    void *device;
    int64_t limit, largest_buffer;
    // The size that slices are cut to. One matmul's buffers fit in what `kept` must leave free.
    int64_t unit;
    tm_lock lock;                             // guards all below
    int64_t allocated, kept;                  // kept <= allocated <= limit
    tm_gpu_buffer idle[TM_MOST_IDLE_BUFFERS]; // the longest idle first
    size_t idle_count;
} tm_gpu_pool;

void tm_gpu_pool_open(tm_gpu_pool *pool, const tm_gpu_driver *driver, void *device,
                      int64_t memory_bytes, int64_t largest_buffer);
void tm_gpu_pool_close(tm_gpu_pool *pool);

// Frees the idle buffers.
void tm_gpu_pool_trim(tm_gpu_pool *pool);

// For the time of one matmul. Returning no buffer does nothing.
tunemul_status tm_gpu_borrow(tm_gpu_pool *pool, int64_t bytes, tm_gpu_buffer *buffer);
void tm_gpu_return(tm_gpu_pool *pool, tm_gpu_buffer *buffer);

// For resident weights. TUNEMUL_UNSUPPORTED if they would take the room that matmuls need.
tunemul_status tm_gpu_reserve(tm_gpu_pool *pool, int64_t bytes, tm_gpu_buffer *buffer);
void tm_gpu_unreserve(tm_gpu_pool *pool, tm_gpu_buffer *buffer);
