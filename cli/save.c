#include "save.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/replace.h"

static tunemul_status failure(const char *path, int error) {
    return TM_FAIL(TUNEMUL_IO, "cannot write %s: %s", path, strerror(error));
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
    tm_resolve_path(path, target);
    return access(dirname(target), W_OK) == 0 ? TUNEMUL_OK : failure(path, errno);
}

bool cli_replaces_content(const char *path) {
    struct stat old;
    return stat(path, &old) == 0 && S_ISREG(old.st_mode) && old.st_size > 0;
}

static bool write_in_place(const char *path, const char *text) {
    FILE *file = fopen(path, "we");
    if (!file) return false;
    const bool written = fputs(text, file) >= 0;
    return fclose(file) == 0 && written;
}

tunemul_status cli_save(const char *path, const char *text) {
    struct stat old;
    if (stat(path, &old) == 0 && !S_ISREG(old.st_mode)) // a pipe or a device
        return write_in_place(path, text) ? TUNEMUL_OK : failure(path, errno);
    char target[TM_PATH_BYTES], draft[TM_PATH_BYTES + 32];
    tm_resolve_path(path, target);
    snprintf(draft, sizeof draft, "%s.%ld.new", target, (long)getpid());
    return tm_replace_file(target, draft, text) ? TUNEMUL_OK : failure(path, errno);
}
