#include "base/folders.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/files.h"
#include "base/paths.h"
#include "base/process.h"

bool tm_cache_path(const char *name, char path[TM_PATH_BYTES]) {
    char folder[TM_PATH_BYTES];
    path[0] = '\0';
    if (!tm_user_cache_folder(folder)) return errno == ENOENT;
    return snprintf(path, TM_PATH_BYTES, "%s/tunemul/%s", folder, name) < TM_PATH_BYTES;
}

int tm_make_folders(char *path) {
    int first_error = 0;
    for (char *end = path + 1; *end; end++) {
        const char separator = *end;
        if (!tm_is_separator(separator)) continue;
        *end = '\0';
        if (!tm_folder_make(path) && errno != EEXIST && first_error == 0) first_error = errno;
        *end = separator;
    }
    return first_error;
}
