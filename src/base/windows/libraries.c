#include "base/libraries.h"

#include "base/files.h"
#include "base/paths.h"
#include "base/windows/wide.h"

enum { MOST_SEARCHED = 64 };

void *tm_library_open(const char *name) {
    // What a library needs is looked for beside it, but only if its path is absolute. A bare name
    // is never looked for in the current folder.
    char path[TM_PATH_BYTES];
    const bool is_path = tm_base_name(name) != name && tm_real_path(name, path);
    DWORD mode;
    SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode); // or a failure opens a dialog
    HMODULE library =
        LoadLibraryExW(tm_widen_path(is_path ? path : name).text, NULL,
                       is_path ? LOAD_WITH_ALTERED_SEARCH_PATH : LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
    const DWORD error = GetLastError();
    SetThreadErrorMode(mode, NULL);
    if (library) return library;
    if (error == ERROR_MOD_NOT_FOUND)
        tm_set_error("%s, or a library that it needs, is missing", name);
    else tm_set_error("%s cannot be loaded: Windows' error %lu", name, error);
    return NULL;
}

void tm_library_close(void *library) { FreeLibrary(library); }

static size_t add_imports(HMODULE library, HMODULE *all, size_t count) {
    const char *image = (const char *)library;
    const IMAGE_NT_HEADERS *headers =
        (const void *)(image + ((const IMAGE_DOS_HEADER *)image)->e_lfanew);
    const DWORD table =
        headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress;
    for (const IMAGE_IMPORT_DESCRIPTOR *entry = (const void *)(image + table);
         table && entry->Name && count < MOST_SEARCHED; entry++) {
        HMODULE needed = GetModuleHandleA(image + entry->Name);
        size_t place = 0;
        while (place < count && all[place] != needed) place++;
        if (needed && place == count) all[count++] = needed;
    }
    return count;
}

// Windows looks in one library alone.
void *tm_library_find(void *library, const char *symbol) {
    HMODULE all[MOST_SEARCHED] = {library};
    for (size_t i = 0, count = 1; i < count; i++) {
        FARPROC function = GetProcAddress(all[i], symbol);
        if (function) return __extension__(void *) function;
        count = add_imports(all[i], all, count);
    }
    return NULL;
}

static HMODULE around(const void *address, DWORD flags) {
    HMODULE library = NULL;
    if (address)
        GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | flags, address, &library);
    return library;
}

void *tm_library_around(const void *address) { return around(address, 0); }

bool tm_library_path(const void *address, char path[TM_PATH_BYTES]) {
    tm_wide_path wide;
    HMODULE library = around(address, GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT);
    return tm_succeeded(GetModuleFileNameW(library, wide.text, TM_PATH_BYTES)) &&
           tm_narrow_path(wide.text, path);
}
