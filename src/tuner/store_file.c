#include "tuner/store_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/folders.h"

enum { SUFFIX_BYTES = 8 };
_Static_assert(TM_PATH_BYTES >= PATH_MAX, "realpath writes that much");

static tunemul_status io_failure(const char *action, const char *path) {
    return TM_FAIL(TUNEMUL_IO, "cannot %s the store %s: %s", action, path, strerror(errno));
}

tunemul_status tm_store_locate(const char *given, char path[TM_PATH_BYTES]) {
    const char *named = tm_setting(given, "TUNEMUL_STORE");
    const bool fits = named ? snprintf(path, TM_PATH_BYTES, "%s", named) < TM_PATH_BYTES
                            : tm_cache_path("store.json", path);
    return fits ? TUNEMUL_OK : TM_FAIL(TUNEMUL_INVALID, "the store's path is too long");
}

tunemul_status tm_store_read(const char *path, json_t **document) {
    *document = NULL;
    struct stat about;
    if (stat(path, &about) != 0) return errno == ENOENT ? TUNEMUL_OK : io_failure("read", path);
    if (!S_ISREG(about.st_mode))
        return TM_FAIL(TUNEMUL_IO, "the store %s is not a regular file", path);
    if (about.st_size == 0) return TUNEMUL_OK;
    FILE *file = fopen(path, "rbe");
    if (!file) return io_failure("read", path);
    char mark[3]; // some editors start a file with a byte order mark
    if (fread(mark, 1, sizeof mark, file) != sizeof mark || memcmp(mark, "\xef\xbb\xbf", 3) != 0)
        rewind(file);
    json_error_t error;
    *document = json_loadf(file, 0, &error);
    fclose(file);
    if (*document) return TUNEMUL_OK;
    if (json_error_code(&error) == json_error_out_of_memory) return TM_OUT_OF_MEMORY();
    return TM_FAIL(TUNEMUL_DAMAGED, "the store %s is damaged: line %d: %s", path, error.line,
                   error.text);
}

tunemul_status tm_store_lock_take(const char *path, tm_store_lock *lock) {
    if (!realpath(path, lock->path)) snprintf(lock->path, sizeof lock->path, "%s", path);
    tm_make_folders(lock->path);
    char lock_path[TM_PATH_BYTES + SUFFIX_BYTES];
    snprintf(lock_path, sizeof lock_path, "%s.lock", lock->path);
    lock->descriptor = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (lock->descriptor < 0) return io_failure("write", path);
    while (flock(lock->descriptor, LOCK_EX) != 0) {
        if (errno == EINTR) continue;
        const tunemul_status status = io_failure("lock", path);
        tm_store_lock_release(lock);
        return status;
    }
    return TUNEMUL_OK;
}

void tm_store_lock_release(tm_store_lock *lock) { close(lock->descriptor); }

tunemul_status tm_store_replace(const tm_store_lock *lock, const json_t *document) {
    // One name will do under the lock, and a killed tuner then leaves no pile of them.
    char draft[TM_PATH_BYTES + SUFFIX_BYTES];
    snprintf(draft, sizeof draft, "%s.new", lock->path);
    unlink(draft);
    FILE *file = fopen(draft, "wxe");
    if (!file) return io_failure("write", lock->path);
    struct stat old;
    if (stat(lock->path, &old) == 0) fchmod(fileno(file), old.st_mode & 0777);
    bool written = json_dumpf(document, file, JSON_INDENT(1) | JSON_REAL_PRECISION(15)) == 0 &&
                   fputc('\n', file) != EOF && fflush(file) == 0 && fsync(fileno(file)) == 0;
    written &= fclose(file) == 0;
    if (written && rename(draft, lock->path) == 0) return TUNEMUL_OK;
    const tunemul_status status = io_failure("write", lock->path);
    unlink(draft);
    return status;
}
