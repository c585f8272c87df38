// Between our UTF-8 and errno, and Windows' UTF-16 and error codes.
#pragma once

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include "base/text.h"

typedef struct tm_wide_path {
    wchar_t text[TM_PATH_BYTES];
} tm_wide_path;

// With backslashes, on which loading a library insists. Empty, which no call accepts, if too long.
tm_wide_path tm_widen_path(const char *path);

// With forward slashes, and without the prefix of long paths. False if it is too long.
bool tm_narrow_path(const wchar_t *wide, char path[TM_PATH_BYTES]);

// Both are released with free(), and are NULL if there is no memory.
wchar_t *tm_widen(const char *text);
char *tm_narrow(const wchar_t *text);

// Passes on whether a call succeeded. If not, it sets errno from that call's error.
bool tm_succeeded(bool success);

// Starts a program with the environment block, or ours. Its standard handles are `handles`, or
// ours.
bool tm_create_process(const char *path, const char *const *arguments, wchar_t *environment,
                       const HANDLE handles[3], HANDLE *process);
