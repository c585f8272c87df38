#include "support_guard.h"

#include "base/threads.h"
#include "support.h"

#if defined(_WIN32)
#include "base/windows/wide.h"

static int64_t page_bytes(void) { return 4096; }

static char *map_between_guards(size_t mapped_bytes, size_t guard) {
    char *mapping = VirtualAlloc(NULL, mapped_bytes, MEM_RESERVE, PAGE_NOACCESS);
    REQUIRE(mapping &&
            VirtualAlloc(mapping + guard, mapped_bytes - 2 * guard, MEM_COMMIT, PAGE_READWRITE));
    return mapping;
}

static bool unmap(guarded buffer) { return VirtualFree(buffer.mapping, 0, MEM_RELEASE); }
#else
#include <sys/mman.h>
#include <unistd.h>

static int64_t page_bytes(void) { return sysconf(_SC_PAGESIZE); }

static char *map_between_guards(size_t mapped_bytes, size_t guard) {
    char *mapping = mmap(NULL, mapped_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(mapping != MAP_FAILED);
    REQUIRE(mprotect(mapping + guard, mapped_bytes - 2 * guard, PROT_READ | PROT_WRITE) == 0);
    return mapping;
}

static bool unmap(guarded buffer) { return munmap(buffer.mapping, buffer.mapped_bytes) == 0; }
#endif

// Wide enough that a whole row past the end still lands in it.
enum { GUARD_PAGES = 16 };

// Mapping a buffer and faulting its pages in takes longer than most matmuls, so some are reused.
enum { SPARES = 128, LARGEST_SPARE = 4 << 20 };

static tm_lock spares_lock = TM_UNLOCKED;
static guarded spares[SPARES];

static char *take_spare(size_t mapped_bytes) {
    char *mapping = NULL;
    tm_lock_take(&spares_lock);
    for (guarded *spare = spares; spare < spares + SPARES && !mapping; spare++) {
        if (spare->mapped_bytes != mapped_bytes) continue;
        mapping = spare->mapping;
        *spare = (guarded){0};
    }
    tm_lock_release(&spares_lock);
    return mapping;
}

// Places are filled in turn, so a buffer that finds no use is unmapped in the end.
static void keep_spare(guarded buffer) {
    static size_t next;
    if (buffer.mapped_bytes <= LARGEST_SPARE) {
        tm_lock_take(&spares_lock);
        const guarded oldest = spares[next % SPARES];
        spares[next++ % SPARES] = buffer;
        tm_lock_release(&spares_lock);
        buffer = oldest;
    }
    REQUIRE(!buffer.mapping || unmap(buffer));
}

guarded guarded_open(int64_t bytes, int64_t alignment, placement where) {
    const int64_t page = page_bytes(), guard = GUARD_PAGES * page;
    const int64_t usable = tm_round_up(bytes + alignment, page);
    guarded buffer = {.bytes = bytes, .mapped_bytes = (size_t)(usable + 2 * guard)};
    buffer.mapping = take_spare(buffer.mapped_bytes);
    if (!buffer.mapping) buffer.mapping = map_between_guards(buffer.mapped_bytes, (size_t)guard);
    buffer.data = buffer.mapping + guard;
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
    const int64_t guard = GUARD_PAGES * page_bytes();
    if (!is_untouched(buffer->mapping + guard, buffer->data) ||
        !is_untouched(buffer->data + buffer->bytes, buffer->mapping + buffer->mapped_bytes - guard))
        FAIL("memory beside a buffer was written");
    keep_spare(*buffer);
}
