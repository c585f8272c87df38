#include "base/memory.h"

#include <inttypes.h>
#include <string.h>

#include "base/size.h"
#include "base/status.h"

void *tm_allocate(int64_t bytes) {
    const int64_t rounded = tm_round_up(tm_max(bytes, 1), TM_CACHE_LINE);
    void *memory =
        rounded == TM_TOO_LARGE ? NULL : tm_allocate_aligned(TM_CACHE_LINE, (size_t)rounded);
    if (!memory) tm_set_error("out of memory: cannot allocate %" PRId64 " bytes", bytes);
    return memory;
}

void *tm_grow(void *items, size_t count, size_t item_bytes) {
    // The capacity is implied: the array doubles whenever its count is a power of two.
    if ((count & (count - 1)) == 0)
        items = tm_resize_array(items, count ? 2 * count : 1, item_bytes);
    if (items) memset((char *)items + count * item_bytes, 0, item_bytes);
    return items;
}
