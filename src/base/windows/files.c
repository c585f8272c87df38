#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <string.h>

#include "base/paths.h"
#include "base/windows/wide.h"

// Others may use the file meanwhile, as on POSIX. Without `access`, folders open too. NULL on
// failure.
static HANDLE open_shared(const char *path, DWORD access, DWORD disposition) {
    HANDLE file = CreateFileW(tm_widen_path(path).text, access,
                              FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, NULL,
                              disposition, access ? 0 : FILE_FLAG_BACKUP_SEMANTICS, NULL);
    return tm_succeeded(file != INVALID_HANDLE_VALUE) ? file : NULL;
}

// -1, with the handle closed, on failure.
static int descriptor_of(HANDLE file) {
    const int descriptor = file ? _open_osfhandle((intptr_t)file, _O_BINARY | _O_NOINHERIT) : -1;
    if (file && descriptor < 0) CloseHandle(file);
    return descriptor;
}

FILE *tm_file_open(const char *path, tm_file_mode mode) {
    const bool reads = mode == TM_FILE_READ;
    const int descriptor = descriptor_of(open_shared(path, reads ? GENERIC_READ : GENERIC_WRITE,
                                                     reads                   ? OPEN_EXISTING
                                                     : mode == TM_FILE_WRITE ? CREATE_ALWAYS
                                                                             : CREATE_NEW));
    FILE *file = descriptor < 0 ? NULL : _fdopen(descriptor, reads ? "rb" : "wb");
    if (!file && descriptor >= 0) _close(descriptor);
    return file;
}

bool tm_file_skip(FILE *file, int64_t bytes) { return _fseeki64(file, bytes, SEEK_CUR) == 0; }

bool tm_file_commit(FILE *file) { return fflush(file) == 0 && _commit(_fileno(file)) == 0; }

// A new file has the permissions of its folder, as the other most likely has.
void tm_file_copy_permissions(FILE *file, const char *other) { (void)file, (void)other; }

// A device or a pipe has only zeros.
static bool ask(const char *path, BY_HANDLE_FILE_INFORMATION *about) {
    HANDLE file = open_shared(path, 0, OPEN_EXISTING);
    if (!file) return false;
    if (GetFileType(file) != FILE_TYPE_DISK || !GetFileInformationByHandle(file, about))
        *about = (BY_HANDLE_FILE_INFORMATION){0};
    CloseHandle(file);
    return true;
}

bool tm_file_describe(const char *path, tm_file_facts *facts) {
    BY_HANDLE_FILE_INFORMATION about;
    if (!ask(path, &about)) return false;
    const bool is_folder = about.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY;
    *facts = (tm_file_facts){about.dwFileAttributes && !is_folder, is_folder,
                             (int64_t)about.nFileSizeHigh << 32 | about.nFileSizeLow};
    return true;
}

bool tm_file_exists(const char *path) { return tm_file_describe(path, &(tm_file_facts){0}); }

bool tm_file_is_writable(const char *path) {
    // For a folder, that is the right to add a file.
    HANDLE file = CreateFileW(tm_widen_path(path).text, FILE_WRITE_DATA,
                              FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, NULL,
                              OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, NULL);
    return tm_succeeded(file != INVALID_HANDLE_VALUE) && CloseHandle(file);
}

bool tm_is_same_file(const char *path, const char *other) {
    BY_HANDLE_FILE_INFORMATION a, b;
    return ask(path, &a) && ask(other, &b) && a.dwVolumeSerialNumber == b.dwVolumeSerialNumber &&
           a.nFileIndexHigh == b.nFileIndexHigh && a.nFileIndexLow == b.nFileIndexLow;
}

bool tm_real_path(const char *path, char real[TM_PATH_BYTES]) {
    HANDLE file = open_shared(path, 0, OPEN_EXISTING);
    if (!file) return false;
    tm_wide_path wide;
    DWORD length = GetFinalPathNameByHandleW(file, wide.text, TM_PATH_BYTES, 0);
    CloseHandle(file);
    // Some RAM disks and shared folders cannot say.
    if (length == 0)
        length = GetFullPathNameW(tm_widen_path(path).text, TM_PATH_BYTES, wide.text, NULL);
    errno = ENAMETOOLONG;
    return length > 0 && length < TM_PATH_BYTES && tm_narrow_path(wide.text, real);
}

// A reader or a virus scanner that has either file open gets a second to let go.
static bool is_worth_retrying(int attempt) {
    if (attempt >= 20 || (errno != EACCES && errno != EBUSY)) return false;
    Sleep(50);
    return true;
}

bool tm_file_rename(const char *path, const char *new_path) {
    const tm_wide_path from = tm_widen_path(path), to = tm_widen_path(new_path);
    const DWORD flags = MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH;
    for (int attempt = 0; !tm_succeeded(MoveFileExW(from.text, to.text, flags)); attempt++)
        if (!is_worth_retrying(attempt)) return false;
    return true;
}

bool tm_file_remove(const char *path) {
    const tm_wide_path wide = tm_widen_path(path);
    const DWORD kind = GetFileAttributesW(wide.text);
    if (kind != INVALID_FILE_ATTRIBUTES && kind & FILE_ATTRIBUTE_DIRECTORY)
        return tm_succeeded(RemoveDirectoryW(wide.text));
    for (int attempt = 0; !tm_succeeded(DeleteFileW(wide.text)); attempt++)
        if (!is_worth_retrying(attempt)) return false;
    return true;
}

bool tm_folder_make(const char *path) {
    if (tm_succeeded(CreateDirectoryW(tm_widen_path(path).text, NULL))) return true;
    if (errno == EACCES && tm_file_exists(path)) errno = EEXIST; // as for a drive
    return false;
}

bool tm_folder_visit(const char *folder, void (*visit)(const char *name, void *user), void *user) {
    char name[TM_PATH_BYTES];
    WIN32_FIND_DATAW entry;
    errno = ENAMETOOLONG;
    if (!tm_join_path(name, folder, "*")) return false;
    HANDLE listing = FindFirstFileW(tm_widen_path(name).text, &entry);
    if (!tm_succeeded(listing != INVALID_HANDLE_VALUE)) return false;
    do {
        if (tm_narrow_path(entry.cFileName, name) && strcmp(name, ".") != 0 &&
            strcmp(name, "..") != 0)
            visit(name, user);
    } while (FindNextFileW(listing, &entry));
    FindClose(listing);
    return true;
}

int tm_file_lock(const char *path) {
    HANDLE file = open_shared(path, GENERIC_READ | GENERIC_WRITE, OPEN_ALWAYS);
    if (!file || tm_succeeded(LockFileEx(file, LOCKFILE_EXCLUSIVE_LOCK, 0, 1, 0, &(OVERLAPPED){0})))
        return descriptor_of(file);
    CloseHandle(file);
    return -1;
}

void tm_file_unlock(int lock) { _close(lock); }

bool tm_file_map(const char *path, tm_mapping *mapping) {
    HANDLE file = open_shared(path, GENERIC_READ, OPEN_EXISTING);
    if (!file) return false;
    LARGE_INTEGER bytes = {0};
    HANDLE section = GetFileSizeEx(file, &bytes)
                         ? CreateFileMappingW(file, NULL, PAGE_READONLY, 0, 0, NULL)
                         : NULL;
    *mapping = (tm_mapping){section ? MapViewOfFile(section, FILE_MAP_READ, 0, 0, 0) : NULL,
                            (size_t)bytes.QuadPart};
    const bool is_mapped = tm_succeeded(mapping->data);
    if (section) CloseHandle(section);
    CloseHandle(file);
    return is_mapped;
}

void tm_file_unmap(tm_mapping mapping) { UnmapViewOfFile(mapping.data); }
