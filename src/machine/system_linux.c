#include "machine/system.h"

#if defined(__linux__)
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/size.h"
#include "machine/cgroup.h"
#include "machine/kernel_files.h"

enum { SMALL_PAGE = 4 << 10, HUGE_PAGE = 2 << 20 };

static tunemul_status read_size(const char *root, const char *label, int64_t *bytes) {
    const int64_t kibibytes = tm_read_labelled(root, "proc/meminfo", label);
    if (kibibytes < 0) return TM_FAIL(TUNEMUL_IO, "/proc/meminfo has no line '%s'", label);
    *bytes = tm_mul(kibibytes, 1024);
    return TUNEMUL_OK;
}

tunemul_status tm_system_read_memory(const char *root, tm_system_memory *memory) {
    TM_TRY(read_size(root, "MemTotal:", &memory->total_bytes));
    TM_TRY(read_size(root, "MemAvailable:", &memory->available_bytes));
    TM_TRY(read_size(root, "SwapTotal:", &memory->swap_total_bytes));
    TM_TRY(read_size(root, "SwapFree:", &memory->swap_available_bytes));
    tm_cgroup_limit_memory(root, memory);
    return TUNEMUL_OK;
}

bool tm_system_allows(tm_isa isa) {
#if defined(__x86_64__)
    // A process may use the matrix registers only once it has asked.
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    return isa == TM_ISA_AMX && syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
#elif defined(__aarch64__)
    enum { I8MM = 1 << 13 }; // older headers lack HWCAP2_I8MM
    if (isa == TM_ISA_DOTPROD) return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
    return isa == TM_ISA_I8MM && (getauxval(AT_HWCAP2) & I8MM);
#else
    (void)isa;
    return false;
#endif
}

int tm_system_numa_node(void) {
    unsigned node;
    return getcpu(NULL, &node) == 0 ? (int)node : 0;
}

int64_t tm_system_second_level_bytes(void) {
    static _Atomic int64_t known; // asking takes microseconds in a virtual machine
    if (known == 0) {
        const long bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
        known = bytes > 0 ? bytes : 1 << 20;
    }
    return known;
}

void tm_system_prefer_huge_pages(void *memory, size_t bytes) {
    const size_t page = HUGE_PAGE, skipped = -(uintptr_t)memory % page;
    if (bytes >= skipped + page)
        (void)madvise((char *)memory + skipped, (bytes - skipped) / page * page, MADV_HUGEPAGE);
}

// The top bit of a page's entry in the map says that this process has it.
static bool is_present(int page_map, const char *huge_page) {
    uint64_t entries[HUGE_PAGE / SMALL_PAGE], common = UINT64_MAX;
    const off_t at = (off_t)((uintptr_t)huge_page / SMALL_PAGE * sizeof *entries);
    if (pread(page_map, entries, sizeof entries, at) != sizeof entries) return false;
    for (size_t i = 0; i < TM_COUNT(entries); i++) common &= entries[i];
    return common >> 63;
}

// MADV_COLLAPSE would override an administrator who has turned them off.
static bool may_use_huge_pages(void) {
    return sysconf(_SC_PAGESIZE) == SMALL_PAGE &&
           !tm_first_line_has("/sys/kernel/mm/transparent_hugepage", "enabled", "[never]");
}

const char *tm_system_move_to_huge_pages(const char *from, const char *end, double deadline) {
    enum { COLLAPSE = 25 }; // MADV_COLLAPSE, which older headers lack
    const int page_map =
        may_use_huge_pages() ? open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC) : -1;
    if (page_map < 0) return end;
    bool is_refused = false;
    for (from += -(uintptr_t)from % HUGE_PAGE;
         end - from >= HUGE_PAGE && !is_refused && tm_now() < deadline; from += HUGE_PAGE)
        // EAGAIN is for these pages only, as when they are still to be written to the disk.
        is_refused = is_present(page_map, from) &&
                     madvise((void *)from, HUGE_PAGE, COLLAPSE) != 0 && errno != EAGAIN;
    close(page_map);
    return is_refused || end - from < HUGE_PAGE ? end : from;
}

int tm_system_read_volume(const char *folder, tm_volume *volume) {
    struct statfs about;
    if (statfs(folder, &about) != 0) return -1;
    const uint32_t type = (uint32_t)about.f_type;
    *volume = (tm_volume){.free_bytes = tm_mul((int64_t)about.f_bavail, about.f_frsize),
                          .read_only = about.f_flags & ST_RDONLY,
                          .memory_backed = type == TMPFS_MAGIC || type == RAMFS_MAGIC ||
                                           type == HUGETLBFS_MAGIC};
    return 0;
}

int tm_system_open_scratch(const char *folder) {
    const int file = open(folder, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
    return file < 0 && errno == EOPNOTSUPP ? tm_open_and_unlink(folder) : file;
}

int tm_system_bypass_cache(int file) { return fcntl(file, F_SETFL, O_DIRECT); }

int tm_system_reserve(int file, int64_t bytes) {
    if (fallocate(file, 0, 0, bytes) == 0) return 0;
    return errno == EOPNOTSUPP ? ftruncate(file, bytes) : -1;
}

int tm_system_flush(int file) { return fdatasync(file); }
#endif
