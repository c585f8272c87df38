// Where the user's cached files go.
#pragma once

#include "base/text.h"

// The path of `name` in our folder of the user's cache, or "" if there is none. False if too long.
bool tm_cache_path(const char *name, char path[TM_PATH_BYTES]);

// Makes the folders on the way to a file. A failure that matters shows when that is opened.
void tm_make_folders(char *path);
