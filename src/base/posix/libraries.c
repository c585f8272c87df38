#include "base/libraries.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>

#include "base/process.h"

void *tm_library_open(const char *name) {
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (!library) tm_set_error("%s", dlerror());
    return library;
}

void tm_library_close(void *library) { dlclose(library); }

void *tm_library_find(void *library, const char *symbol) { return dlsym(library, symbol); }

// "" for the program itself.
static const char *loaded_name(const void *address) {
    Dl_info about;
    struct link_map *object;
    return dladdr1(address, &about, (void **)&object, RTLD_DL_LINKMAP) ? object->l_name : NULL;
}

void *tm_library_around(const void *address) {
    const char *name = loaded_name(address);
    return name ? dlopen(*name ? name : NULL, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

bool tm_library_path(const void *address, char path[TM_PATH_BYTES]) {
    const char *name = loaded_name(address);
    if (!name || !name[0]) return tm_program_path(path);
    return snprintf(path, TM_PATH_BYTES, "%s", name) < TM_PATH_BYTES;
}
