// Replacing a file whole or not at all.
#pragma once

#include "base/text.h"

// The file past any symbolic link.
void tm_resolve_path(const char *path, char target[TM_PATH_BYTES]);

// Writes `draft`, which must not exist, and renames it. Readers see the old file or the new one,
// whenever the process or the power stops. False, with errno set, on failure.
bool tm_replace_file(const char *target, const char *draft, const void *data, size_t bytes);

// The first half of that. The draft gets the permissions of the file `model`, if that exists.
bool tm_write_draft(const char *draft, const char *model, const void *data, size_t bytes);
