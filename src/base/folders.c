#include "base/folders.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

bool tm_cache_path(const char *name, char path[TM_PATH_BYTES]) {
    const char *cache = tm_setting(NULL, "XDG_CACHE_HOME"), *home = tm_setting(NULL, "HOME");
    int length = 0;
    path[0] = '\0';
    if (cache && *cache == '/') // the XDG specification says to ignore a relative one
        length = snprintf(path, TM_PATH_BYTES, "%s/tunemul/%s", cache, name);
    else if (home) length = snprintf(path, TM_PATH_BYTES, "%s/.cache/tunemul/%s", home, name);
    return length < TM_PATH_BYTES;
}

int tm_make_folders(char *path) {
    int first_error = 0;
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(path, 0777) != 0 && errno != EEXIST && first_error == 0) first_error = errno;
        *slash = '/';
    }
    return first_error;
}
