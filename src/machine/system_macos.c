// UNTESTED: this compiles against macOS's headers, and has never run.
#include "machine/system.h"

#if defined(__APPLE__)
#include <errno.h>
#include <fcntl.h>
#include <mach/mach.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/sysctl.h>
#include <unistd.h>

#include "base/size.h"

static tunemul_status ask(const char *name, void *answer, size_t bytes) {
    if (sysctlbyname(name, answer, &bytes, NULL, 0) == 0) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_IO, "cannot read %s: %s", name, strerror(errno));
}

tunemul_status tm_system_read_memory(const char *root, tm_system_memory *memory) {
    (void)root;
    struct xsw_usage swap;
    TM_TRY(ask("hw.memsize", &memory->total_bytes, sizeof memory->total_bytes));
    TM_TRY(ask("vm.swapusage", &swap, sizeof swap));
    memory->swap_total_bytes = (int64_t)swap.xsu_total;
    memory->swap_available_bytes = (int64_t)swap.xsu_avail;

    vm_statistics64_data_t pages;
    mach_msg_type_number_t count = HOST_VM_INFO64_COUNT;
    const mach_port_t host = mach_host_self();
    const kern_return_t result =
        host_statistics64(host, HOST_VM_INFO64, (host_info64_t)&pages, &count);
    mach_port_deallocate(mach_task_self(), host);
    if (result != KERN_SUCCESS)
        return TM_FAIL(TUNEMUL_IO, "host_statistics64 failed with code %d", result);
    // Speculative pages count among both the free ones and those of files.
    const int64_t spare = (int64_t)pages.free_count - pages.speculative_count +
                          pages.external_page_count + pages.purgeable_count;
    memory->available_bytes =
        tm_clamp(spare * (int64_t)vm_kernel_page_size, 0, memory->total_bytes);
    return TUNEMUL_OK;
}

bool tm_system_allows(tm_isa isa) {
    int has = 0;
    const char *name =
        isa == TM_ISA_DOTPROD ? "hw.optional.arm.FEAT_DotProd" : "hw.optional.arm.FEAT_I8MM";
    return (isa == TM_ISA_DOTPROD || isa == TM_ISA_I8MM) &&
           ask(name, &has, sizeof has) == TUNEMUL_OK && has;
}

int tm_system_numa_node(void) { return 0; }

int64_t tm_system_second_level_bytes(void) { return 2 << 20; }

void tm_system_prefer_huge_pages(void *memory, size_t bytes) { (void)memory, (void)bytes; }

const char *tm_system_move_to_huge_pages(const char *from, const char *end, double deadline) {
    (void)from, (void)deadline;
    return end;
}

// A RAM disk is a block device under an ordinary file system, and passes for a disk.
int tm_system_read_volume(const char *folder, tm_volume *volume) {
    struct statfs about;
    if (statfs(folder, &about) != 0) return -1;
    *volume = (tm_volume){.free_bytes = tm_mul((int64_t)about.f_bavail, about.f_bsize),
                          .read_only = about.f_flags & MNT_RDONLY,
                          .memory_backed = strcmp(about.f_fstypename, "tmpfs") == 0};
    return 0;
}

int tm_system_open_scratch(const char *folder) { return tm_open_and_unlink(folder); }

int tm_system_bypass_cache(int file) {
    return fcntl(file, F_NOCACHE, 1) == -1 || fcntl(file, F_RDAHEAD, 0) == -1 ? -1 : 0;
}

int tm_system_reserve(int file, int64_t bytes) {
    fstore_t wanted = {
        .fst_flags = F_ALLOCATEALL, .fst_posmode = F_PEOFPOSMODE, .fst_length = bytes};
    if (fcntl(file, F_PREALLOCATE, &wanted) == -1 && errno == ENOSPC) return -1;
    return ftruncate(file, bytes);
}

int tm_system_flush(int file) { return fcntl(file, F_FULLFSYNC) == -1 ? fsync(file) : 0; }
#endif
