#include "base/replace.h"

#include <errno.h>
#include <stdio.h>

#include "base/files.h"

void tm_resolve_path(const char *path, char target[TM_PATH_BYTES]) {
    if (!tm_real_path(path, target)) snprintf(target, TM_PATH_BYTES, "%s", path);
}

static bool discard(const char *draft) {
    const int error = errno;
    tm_file_remove(draft);
    errno = error;
    return false;
}

bool tm_write_draft(const char *draft, const char *model, const void *data, size_t bytes) {
    FILE *file = tm_file_open(draft, TM_FILE_CREATE);
    if (!file) return false;
    tm_file_copy_permissions(file, model);
    bool written = fwrite(data, 1, bytes, file) == bytes && tm_file_commit(file);
    written &= fclose(file) == 0;
    return written || discard(draft);
}

bool tm_replace_file(const char *target, const char *draft, const void *data, size_t bytes) {
    return tm_write_draft(draft, target, data, bytes) &&
           (tm_file_rename(draft, target) || discard(draft));
}
