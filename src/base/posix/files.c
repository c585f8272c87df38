#include "base/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

_Static_assert(TM_PATH_BYTES >= PATH_MAX, "realpath writes that much");

FILE *tm_file_open(const char *path, tm_file_mode mode) {
    return fopen(path, mode == TM_FILE_READ ? "re" : mode == TM_FILE_WRITE ? "we" : "wxe");
}

bool tm_file_skip(FILE *file, int64_t bytes) { return fseeko(file, bytes, SEEK_CUR) == 0; }

bool tm_file_commit(FILE *file) { return fflush(file) == 0 && fsync(fileno(file)) == 0; }

void tm_file_copy_permissions(FILE *file, const char *other) {
    struct stat about;
    if (stat(other, &about) != 0) return;
    // Only root may give a file away, and only root's would otherwise be closed to the owner.
    const int refused = fchown(fileno(file), about.st_uid, about.st_gid);
    (void)refused;
    fchmod(fileno(file), about.st_mode & 0777);
}

bool tm_file_describe(const char *path, tm_file_facts *facts) {
    struct stat about;
    if (stat(path, &about) != 0) return false;
    *facts = (tm_file_facts){S_ISREG(about.st_mode), S_ISDIR(about.st_mode), about.st_size};
    return true;
}

bool tm_file_exists(const char *path) { return access(path, F_OK) == 0; }
bool tm_file_is_writable(const char *path) { return access(path, W_OK) == 0; }

bool tm_is_same_file(const char *path, const char *other) {
    struct stat a, b;
    return stat(path, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

bool tm_real_path(const char *path, char real[TM_PATH_BYTES]) {
    return realpath(path, real) != NULL;
}

bool tm_file_rename(const char *path, const char *new_path) { return rename(path, new_path) == 0; }
bool tm_file_remove(const char *path) { return remove(path) == 0; }
bool tm_folder_make(const char *path) { return mkdir(path, 0777) == 0; }

bool tm_folder_visit(const char *folder, void (*visit)(const char *name, void *user), void *user) {
    DIR *listing = opendir(folder);
    if (!listing) return false;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            visit(entry->d_name, user);
    closedir(listing);
    return true;
}

static void close_keeping_errno(int file) {
    const int error = errno;
    close(file);
    errno = error;
}

int tm_file_lock(const char *path) {
    const int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    while (file >= 0 && flock(file, LOCK_EX) != 0) {
        if (errno == EINTR) continue;
        close_keeping_errno(file);
        return -1;
    }
    return file;
}

void tm_file_unlock(int lock) { close(lock); }

bool tm_file_map(const char *path, tm_mapping *mapping) {
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); // a pipe would wait
    if (file < 0) return false;
    struct stat about;
    *mapping = (tm_mapping){.bytes = fstat(file, &about) == 0 ? (size_t)about.st_size : 0};
    mapping->data = mmap(NULL, mapping->bytes, PROT_READ, MAP_PRIVATE, file, 0);
    close_keeping_errno(file);
    return mapping->data != MAP_FAILED;
}

void tm_file_unmap(tm_mapping mapping) { munmap((void *)mapping.data, mapping.bytes); }
