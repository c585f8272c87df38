#pragma once

#include <stddef.h>
#include <stdint.h>

// Aligned to a cache line and released with tm_release, which on Windows is not free(). NULL, with
// the last error set, on failure.
void *tm_allocate(int64_t bytes);
void tm_release(void *memory);

// Likewise, but it sets no error. `bytes` is a multiple of `alignment`.
void *tm_allocate_aligned(size_t alignment, size_t bytes);

// As realloc, with the product checked. Released with free().
void *tm_resize_array(void *items, size_t count, size_t item_bytes);

// Makes room for one more item in an array that only ever grows through this call, and zeroes that
// item. Returns the array's new address, or NULL if it could not grow and is unchanged.
void *tm_grow(void *items, size_t count, size_t item_bytes);
