#include "base/replace.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

_Static_assert(TM_PATH_BYTES >= PATH_MAX, "realpath writes that much");

void tm_resolve_path(const char *path, char target[TM_PATH_BYTES]) {
    if (!realpath(path, target)) snprintf(target, TM_PATH_BYTES, "%s", path);
}

bool tm_replace_file(const char *target, const char *draft, const char *text) {
    FILE *file = fopen(draft, "wxe");
    if (!file) return false;
    struct stat old;
    if (stat(target, &old) == 0) fchmod(fileno(file), old.st_mode & 0777);
    bool written = fputs(text, file) >= 0 && fflush(file) == 0 && fsync(fileno(file)) == 0;
    written &= fclose(file) == 0;
    if (written && rename(draft, target) == 0) return true;
    const int error = errno;
    unlink(draft);
    errno = error;
    return false;
}
