#include "devices/gpu/pool.h"

#include <inttypes.h>

#include "base/size.h"

// A matmul holds two buffers each for X, W and Y, and its method up to six units more. Each may
// be twice as large as was asked for.
enum { PRODUCT_UNITS = 24, UNITS_IN_LIMIT = 96, UNITS_IN_BUFFER = 4 };
enum { LARGEST_UNIT = 64 << 20, LARGEST_BUFFER = 1 << 30, EXACT_UP_TO = 64 << 10 };

void tm_gpu_pool_open(tm_gpu_pool *pool, const tm_gpu_driver *driver, void *device,
                      int64_t memory_bytes, int64_t largest_buffer) {
    // The display and other programs need some of the device too.
    *pool = (tm_gpu_pool){.driver = driver,
                          .device = device,
                          .limit = memory_bytes / 4 * 3,
                          .largest_buffer = tm_min(largest_buffer, LARGEST_BUFFER)};
    pool->unit = tm_min(tm_min(pool->limit / UNITS_IN_LIMIT, LARGEST_UNIT),
                        pool->largest_buffer / UNITS_IN_BUFFER);
    tm_lock_init(&pool->lock);
}

static tm_gpu_buffer take_idle(tm_gpu_pool *pool, size_t index) {
    const tm_gpu_buffer taken = pool->idle[index];
    memmove(&pool->idle[index], &pool->idle[index + 1],
            (--pool->idle_count - index) * sizeof *pool->idle);
    return taken;
}

static void release(tm_gpu_pool *pool, tm_gpu_buffer buffer) {
    pool->driver->release(pool->device, buffer.handle);
    pool->allocated -= buffer.bytes;
}

void tm_gpu_pool_trim(tm_gpu_pool *pool) {
    tm_lock_take(&pool->lock);
    while (pool->idle_count > 0) release(pool, take_idle(pool, 0));
    tm_lock_release(&pool->lock);
}

void tm_gpu_pool_close(tm_gpu_pool *pool) { tm_gpu_pool_trim(pool); }

static tunemul_status allocate(tm_gpu_pool *pool, int64_t bytes, tm_gpu_buffer *buffer) {
    while (pool->idle_count > 0 && bytes > pool->limit - pool->allocated)
        release(pool, take_idle(pool, 0));
    if (bytes > pool->limit - pool->allocated || bytes > pool->largest_buffer)
        return TM_FAIL(TUNEMUL_NO_MEMORY,
                       "the device has no memory for a buffer of %" PRId64 " bytes", bytes);
    void *handle;
    TM_TRY(pool->driver->allocate(pool->device, bytes, &handle));
    *buffer = (tm_gpu_buffer){handle, bytes};
    pool->allocated += bytes;
    return TUNEMUL_OK;
}

// With room to spare, attention's slowly growing matmuls do not allocate at every token.
static int64_t with_room(const tm_gpu_pool *pool, int64_t bytes) {
    if (bytes <= EXACT_UP_TO || bytes > pool->largest_buffer) return bytes;
    return tm_min(bytes + bytes / 8, pool->largest_buffer);
}

tunemul_status tm_gpu_borrow(tm_gpu_pool *pool, int64_t bytes, tm_gpu_buffer *buffer) {
    tm_lock_take(&pool->lock);
    size_t best = pool->idle_count;
    for (size_t i = 0; i < pool->idle_count; i++) {
        const int64_t size = pool->idle[i].bytes;
        if (size >= bytes && size - bytes <= bytes &&
            (best == pool->idle_count || size < pool->idle[best].bytes))
            best = i;
    }
    tunemul_status status = TUNEMUL_OK;
    if (best < pool->idle_count) *buffer = take_idle(pool, best);
    else status = allocate(pool, with_room(pool, bytes), buffer);
    tm_lock_release(&pool->lock);
    return status;
}

void tm_gpu_return(tm_gpu_pool *pool, tm_gpu_buffer *buffer) {
    if (!buffer->handle) return;
    tm_lock_take(&pool->lock);
    if (pool->idle_count == TM_MOST_IDLE_BUFFERS) release(pool, take_idle(pool, 0));
    pool->idle[pool->idle_count++] = *buffer;
    tm_lock_release(&pool->lock);
    *buffer = (tm_gpu_buffer){0};
}

// Others, such as llama.cpp, may have taken memory since the limit was set, and may want more.
static tunemul_status check_room(const tm_gpu_pool *pool, int64_t bytes) {
    int64_t limit = pool->limit, free_bytes;
    if (pool->driver->free_bytes) {
        TM_TRY(pool->driver->free_bytes(pool->device, &free_bytes));
        limit = tm_min(limit, pool->allocated + free_bytes - pool->limit / 3);
    }
    const int64_t most = tm_max(0, limit - PRODUCT_UNITS * pool->unit);
    if (bytes <= most - pool->kept) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_UNSUPPORTED, "the device's %" PRId64 " MiB for weights are full",
                   most >> 20);
}

tunemul_status tm_gpu_reserve(tm_gpu_pool *pool, int64_t bytes, tm_gpu_buffer *buffer) {
    tm_lock_take(&pool->lock);
    tunemul_status status = check_room(pool, bytes);
    if (status == TUNEMUL_OK) status = allocate(pool, bytes, buffer);
    if (status == TUNEMUL_OK) pool->kept += bytes;
    tm_lock_release(&pool->lock);
    return status;
}

void tm_gpu_unreserve(tm_gpu_pool *pool, tm_gpu_buffer *buffer) {
    if (!buffer->handle) return;
    tm_lock_take(&pool->lock);
    pool->kept -= buffer->bytes;
    release(pool, *buffer);
    tm_lock_release(&pool->lock);
    *buffer = (tm_gpu_buffer){0};
}
