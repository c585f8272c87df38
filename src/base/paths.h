// Taking paths apart, and finding programs.
#pragma once

#include "base/text.h"

// A slash, or on Windows a backslash.
bool tm_is_separator(char character);

// What follows the last separator.
const char *tm_base_name(const char *path);

// Leaves the folder of the file: "." if the path names none.
void tm_cut_base_name(char *path);

// False if it is too long. `path` must not be `folder`.
bool tm_join_path(char path[TM_PATH_BYTES], const char *folder, const char *name);

// Takes the next folder of a list such as PATH. False at the end, or if `*list` is NULL.
bool tm_next_folder(const char **list, char folder[TM_PATH_BYTES]);

// As a shell does: a name without a folder is looked for on PATH. On Windows ".exe" may be left
// out.
bool tm_find_program(const char *name, char path[TM_PATH_BYTES]);
