// Memory between two pages that cannot be touched. Unlike a sanitizer, they also catch assembly
// and libraries that were built without one.
#pragma once

#include <stddef.h>
#include <stdint.h>

// A buffer touches only one of its guards, so tests run at both ends.
typedef enum placement { AT_START, AT_END, MISALIGNED, PLACEMENTS } placement;

typedef struct guarded {
    char *data;
    int64_t bytes;
    char *mapping;
    size_t mapped_bytes;
} guarded;

// Every bit is set, which is a NaN in each floating-point format. MISALIGNED gives the address
// `alignment` bytes into a page.
guarded guarded_open(int64_t bytes, int64_t alignment, placement where);

// Fails if anything between the buffer and its guards was written.
void guarded_close(guarded *buffer);
