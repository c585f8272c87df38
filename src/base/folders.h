// Where the user's cached files go.
#pragma once

#include "base/text.h"

// The path of `name` in our folder of the user's cache, or "" if there is none. False if too long.
bool tm_cache_path(const char *name, char path[TM_PATH_BYTES]);

// Makes the folders on the way to a file. Returns the first errno, which says why, should the file
// then not be found; or 0.
int tm_make_folders(char *path);
