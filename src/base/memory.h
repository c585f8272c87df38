#pragma once

#include <stddef.h>
#include <stdint.h>

// Aligned to a cache line and released with free(). NULL, with the last error set, on failure.
void *tm_allocate(int64_t bytes);

// Makes room for one more item in an array that only ever grows through this call, and zeroes that
// item. Returns the array's new address, or NULL if it could not grow and is unchanged.
void *tm_grow(void *items, size_t count, size_t item_bytes);
