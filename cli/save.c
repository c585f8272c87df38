#include "save.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

static tunemul_status failure(const char *path, int error) {
    return TM_FAIL(TUNEMUL_IO, "cannot write %s: %s", path, strerror(error));
}

// Past any symbolic link.
static void resolve(const char *path, char target[TM_PATH_BYTES]) {
    if (!realpath(path, target)) snprintf(target, TM_PATH_BYTES, "%s", path);
}

tunemul_status cli_check_saving(const char *path) {
    struct stat old;
    if (stat(path, &old) == 0) {
        if (S_ISDIR(old.st_mode)) return failure(path, EISDIR);
        if (access(path, W_OK) != 0) return failure(path, errno);
        if (!S_ISREG(old.st_mode)) return TUNEMUL_OK;
    } else if (errno != ENOENT || tm_ends_with(path, "/")) {
        return failure(path, errno);
    }
    char target[TM_PATH_BYTES];
    resolve(path, target);
    return access(dirname(target), W_OK) == 0 ? TUNEMUL_OK : failure(path, errno);
}

bool cli_replaces_content(const char *path) {
    struct stat old;
    return stat(path, &old) == 0 && S_ISREG(old.st_mode) && old.st_size > 0;
}

static bool write_and_close(FILE *file, const char *text, bool syncs) {
    const bool written =
        fputs(text, file) >= 0 && fflush(file) == 0 && (!syncs || fsync(fileno(file)) == 0);
    return fclose(file) == 0 && written;
}

tunemul_status cli_save(const char *path, const char *text) {
    struct stat old;
    const bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode)) { // a pipe or a device
        FILE *file = fopen(path, "we");
        return file && write_and_close(file, text, false) ? TUNEMUL_OK : failure(path, errno);
    }
    char target[TM_PATH_BYTES], draft[TM_PATH_BYTES + 32];
    resolve(path, target);
    snprintf(draft, sizeof draft, "%s.%ld.new", target, (long)getpid());
    FILE *file = fopen(draft, "wxe");
    if (!file) return failure(path, errno);
    if (exists) fchmod(fileno(file), old.st_mode & 0777);
    if (write_and_close(file, text, true) && rename(draft, target) == 0) return TUNEMUL_OK;
    const int error = errno;
    unlink(draft);
    return failure(path, error);
}
