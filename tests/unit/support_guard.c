#include "support_guard.h"

#include <sys/mman.h>
#include <unistd.h>

#include "support.h"

// Wide enough that a whole row past the end still lands in it.
enum { GUARD_PAGES = 16 };

guarded guarded_open(int64_t bytes, int64_t alignment, placement where) {
    const int64_t page = sysconf(_SC_PAGESIZE), guard = GUARD_PAGES * page;
    const int64_t usable = tm_round_up(bytes + alignment, page);
    guarded buffer = {.bytes = bytes, .mapped_bytes = (size_t)(usable + 2 * guard)};
    buffer.mapping = mmap(NULL, buffer.mapped_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(buffer.mapping != MAP_FAILED);
    buffer.data = buffer.mapping + guard;
    REQUIRE(mprotect(buffer.data, (size_t)usable, PROT_READ | PROT_WRITE) == 0);
    memset(buffer.data, 0xff, (size_t)usable);
    if (where == AT_END) buffer.data += usable - tm_round_up(bytes, alignment);
    if (where == MISALIGNED) buffer.data += alignment;
    return buffer;
}

static bool is_untouched(const char *first, const char *end) {
    return first == end ||
           ((uint8_t)*first == 0xff && memcmp(first, first + 1, (size_t)(end - first - 1)) == 0);
}

void guarded_close(guarded *buffer) {
    const int64_t guard = GUARD_PAGES * sysconf(_SC_PAGESIZE);
    if (!is_untouched(buffer->mapping + guard, buffer->data) ||
        !is_untouched(buffer->data + buffer->bytes, buffer->mapping + buffer->mapped_bytes - guard))
        FAIL("memory beside a buffer was written");
    REQUIRE(munmap(buffer->mapping, buffer->mapped_bytes) == 0);
}
