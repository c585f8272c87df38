#include "base/windows/wide.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

tm_wide_path tm_widen_path(const char *path) {
    tm_wide_path wide;
    if (!MultiByteToWideChar(CP_UTF8, 0, path, -1, wide.text, TM_PATH_BYTES)) wide.text[0] = 0;
    for (wchar_t *at = wide.text; *at; at++)
        if (*at == L'/') *at = L'\\';
    return wide;
}

bool tm_narrow_path(const wchar_t *wide, char path[TM_PATH_BYTES]) {
    const bool is_shared = wcsncmp(wide, L"\\\\?\\UNC\\", 8) == 0;
    wide += is_shared ? 6 : wcsncmp(wide, L"\\\\?\\", 4) == 0 ? 4 : 0;
    if (!tm_succeeded(WideCharToMultiByte(CP_UTF8, 0, wide, -1, path, TM_PATH_BYTES, NULL, NULL)))
        return false;
    if (is_shared) path[0] = '/';
    for (; *path; path++)
        if (*path == '\\') *path = '/';
    return true;
}

wchar_t *tm_widen(const char *text) {
    const int length = MultiByteToWideChar(CP_UTF8, 0, text, -1, NULL, 0);
    wchar_t *wide = calloc((size_t)length + 1, sizeof *wide);
    if (wide) MultiByteToWideChar(CP_UTF8, 0, text, -1, wide, length);
    return wide;
}

char *tm_narrow(const wchar_t *text) {
    const int bytes = WideCharToMultiByte(CP_UTF8, 0, text, -1, NULL, 0, NULL, NULL);
    char *narrow = calloc((size_t)bytes + 1, 1);
    if (narrow) WideCharToMultiByte(CP_UTF8, 0, text, -1, narrow, bytes, NULL, NULL);
    return narrow;
}

static int errno_of(DWORD error) {
    switch (error) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_DRIVE:
    case ERROR_INVALID_NAME: return ENOENT;
    case ERROR_ACCESS_DENIED: return EACCES;
    case ERROR_SHARING_VIOLATION: return EBUSY;
    case ERROR_WRITE_PROTECT: return EROFS;
    case ERROR_FILE_EXISTS:
    case ERROR_ALREADY_EXISTS: return EEXIST;
    case ERROR_DIRECTORY: return ENOTDIR;
    case ERROR_DISK_FULL: return ENOSPC;
    case ERROR_NOT_ENOUGH_MEMORY: return ENOMEM;
    case ERROR_BAD_EXE_FORMAT: return ENOEXEC;
    case ERROR_INSUFFICIENT_BUFFER:
    case ERROR_FILENAME_EXCED_RANGE: return ENAMETOOLONG;
    default: return EIO;
    }
}

bool tm_succeeded(bool success) {
    if (!success) errno = errno_of(GetLastError());
    return success;
}
