#include <errno.h>
#include <stdio.h>

#include "base/process.h"
#include "base/size.h"
#include "base/windows/wide.h"
#include "machine/system.h"

static MEMORYSTATUSEX ask_memory(void) {
    MEMORYSTATUSEX memory = {.dwLength = sizeof memory};
    GlobalMemoryStatusEx(&memory);
    return memory;
}

tunemul_status tm_system_read_memory(const char *root, tm_system_memory *memory) {
    (void)root;
    const MEMORYSTATUSEX given = ask_memory();
    memory->total_bytes = (int64_t)given.ullTotalPhys;
    memory->available_bytes = (int64_t)given.ullAvailPhys;
    // What Windows calls the page file here includes the memory.
    memory->swap_total_bytes = tm_max(0, (int64_t)given.ullTotalPageFile - memory->total_bytes);
    memory->swap_available_bytes = tm_clamp(
        (int64_t)given.ullAvailPageFile - memory->available_bytes, 0, memory->swap_total_bytes);
    return memory->total_bytes ? TUNEMUL_OK : TM_FAIL(TUNEMUL_IO, "Windows did not say");
}

int64_t tm_system_physical_bytes(void) { return (int64_t)ask_memory().ullTotalPhys; }

// The AMX kernels are not built for Windows.
bool tm_system_allows(tm_isa isa) {
    (void)isa;
    return false;
}

int tm_system_numa_node(void) {
    PROCESSOR_NUMBER processor;
    USHORT node;
    GetCurrentProcessorNumberEx(&processor);
    return GetNumaProcessorNodeEx(&processor, &node) ? node : 0;
}

int64_t tm_system_second_level_bytes(void) {
    static _Atomic int64_t known;
    if (known) return known;
    SYSTEM_LOGICAL_PROCESSOR_INFORMATION parts[512]; // of one group of 64 processors
    DWORD bytes = sizeof parts;
    if (!GetLogicalProcessorInformation(parts, &bytes)) bytes = 0;
    int64_t found = 1 << 20;
    for (size_t i = 0; i < bytes / sizeof *parts; i++)
        if (parts[i].Relationship == RelationCache && parts[i].Cache.Level == 2)
            found = tm_max(parts[i].Cache.Size, 256 << 10);
    known = found;
    return found;
}

// Large pages take a privilege, and cannot be asked for afterwards.
void tm_system_prefer_huge_pages(void *memory, size_t bytes) { (void)memory, (void)bytes; }

const char *tm_system_move_to_huge_pages(const char *from, const char *end, double deadline) {
    (void)from, (void)deadline;
    return end;
}

// A process cannot tell its page faults that reach the disk from the rest, so nothing reads ahead.
int64_t tm_system_disk_reads(void) { return 0; }
void tm_system_read_ahead(const void *mapped, size_t bytes) { (void)mapped, (void)bytes; }

int64_t tm_system_largest_file(void) { return INT64_MAX; }

int tm_system_read_volume(const char *folder, tm_volume *volume) {
    const tm_wide_path path = tm_widen_path(folder);
    tm_wide_path root;
    ULARGE_INTEGER free_bytes;
    DWORD flags = 0;
    if (!tm_succeeded(GetDiskFreeSpaceExW(path.text, &free_bytes, NULL, NULL) &&
                      GetVolumePathNameW(path.text, root.text, TM_PATH_BYTES)))
        return -1;
    GetVolumeInformationW(root.text, NULL, 0, NULL, NULL, &flags, NULL, 0);
    *volume = (tm_volume){.free_bytes = (int64_t)free_bytes.QuadPart,
                          .read_only = flags & FILE_READ_ONLY_VOLUME,
                          .memory_backed = GetDriveTypeW(root.text) == DRIVE_RAMDISK};
    return 0;
}

// A descriptor here is a handle, of which only 32 bits count. Unless it is overlapped, threads take
// turns at it.
static int open_uncached(const char *path, DWORD access, DWORD disposition, DWORD flags) {
    HANDLE file = CreateFileW(tm_widen_path(path).text, access, FILE_SHARE_READ, NULL, disposition,
                              flags | FILE_FLAG_NO_BUFFERING | FILE_FLAG_OVERLAPPED, NULL);
    return tm_succeeded(file != INVALID_HANDLE_VALUE) ? HandleToLong(file) : -1;
}

int tm_system_open_scratch(const char *folder) {
    char path[TM_PATH_BYTES + 32];
    snprintf(path, sizeof path, "%s/.tunemul-%lld", folder, tm_process_id());
    return open_uncached(path, GENERIC_READ | GENERIC_WRITE, CREATE_NEW, FILE_FLAG_DELETE_ON_CLOSE);
}

int tm_system_open_solid(const char *path, int64_t *bytes) {
    WIN32_FILE_ATTRIBUTE_DATA about;
    if (!GetFileAttributesExW(tm_widen_path(path).text, GetFileExInfoStandard, &about) ||
        about.dwFileAttributes & (FILE_ATTRIBUTE_SPARSE_FILE | FILE_ATTRIBUTE_COMPRESSED))
        return -1;
    *bytes = (int64_t)about.nFileSizeHigh << 32 | about.nFileSizeLow;
    return open_uncached(path, GENERIC_READ, OPEN_EXISTING, 0);
}

void tm_system_close(int file) { CloseHandle(LongToHandle(file)); }

int64_t tm_system_transfer(int file, bool writes, void *buffer, size_t bytes, int64_t offset) {
    HANDLE handle = LongToHandle(file);
    OVERLAPPED request = {.Offset = (DWORD)offset,
                          .OffsetHigh = (DWORD)(offset >> 32),
                          .hEvent = CreateEventW(NULL, true, false, NULL)};
    if (!tm_succeeded(request.hEvent)) return -1;
    const bool is_done = writes ? WriteFile(handle, buffer, (DWORD)bytes, NULL, &request)
                                : ReadFile(handle, buffer, (DWORD)bytes, NULL, &request);
    DWORD moved = 0;
    const bool has_moved = tm_succeeded((is_done || GetLastError() == ERROR_IO_PENDING) &&
                                        GetOverlappedResult(handle, &request, &moved, true));
    CloseHandle(request.hEvent);
    return has_moved ? (int64_t)moved : -1;
}

// It was opened so.
int tm_system_bypass_cache(int file) {
    (void)file;
    return 0;
}

int tm_system_reserve(int file, int64_t bytes) {
    FILE_END_OF_FILE_INFO end = {.EndOfFile.QuadPart = bytes};
    return tm_succeeded(
               SetFileInformationByHandle(LongToHandle(file), FileEndOfFileInfo, &end, sizeof end))
               ? 0
               : -1;
}

int tm_system_flush(int file) {
    return tm_succeeded(FlushFileBuffers(LongToHandle(file))) ? 0 : -1;
}
