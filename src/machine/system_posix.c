#include "machine/system.h"

#if !defined(_WIN32)
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

int tm_open_and_unlink(const char *folder) {
    char path[TM_PATH_BYTES + 32];
    snprintf(path, sizeof path, "%s/.tunemul-XXXXXX", folder);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    const int file = mkostemp(path, O_CLOEXEC), error = errno;
    if (file >= 0) unlink(path);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = error;
    return file;
}

void tm_system_read_ahead(const void *mapped, size_t bytes) {
    const size_t most = 128 << 10; // Linux reads no more for one call than the disk's read-ahead
    const size_t before = (uintptr_t)mapped % (size_t)sysconf(_SC_PAGESIZE);
    char *first = (char *)mapped - before;
    bytes += before;
    for (size_t at = 0; at < bytes; at += most)
        (void)posix_madvise(first + at, bytes - at < most ? bytes - at : most, POSIX_MADV_WILLNEED);
}

int64_t tm_system_disk_reads(void) {
    struct rusage usage;
    return getrusage(RUSAGE_SELF, &usage) == 0 ? usage.ru_inblock + usage.ru_majflt : 0;
}

int64_t tm_system_physical_bytes(void) {
    return (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

int64_t tm_system_largest_file(void) {
    struct rlimit limit;
    const bool is_limited = getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < INT64_MAX;
    return is_limited ? (int64_t)limit.rlim_cur : INT64_MAX;
}

int tm_system_open_solid(const char *path, int64_t *bytes) {
    enum { STAT_BLOCK = 512 };
    struct stat about;
    if (stat(path, &about) != 0 || about.st_blocks < about.st_size / STAT_BLOCK) return -1;
    *bytes = about.st_size;
    return open(path, O_RDONLY | O_CLOEXEC);
}

int64_t tm_system_transfer(int file, bool writes, void *buffer, size_t bytes, int64_t offset) {
    ssize_t moved;
    do moved = writes ? pwrite(file, buffer, bytes, offset) : pread(file, buffer, bytes, offset);
    while (moved < 0 && errno == EINTR);
    return moved;
}

void tm_system_close(int file) { close(file); }
#endif
