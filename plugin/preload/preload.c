// Preloaded by `tunemul run`, into programs of any kind, so it needs only libc and does nothing
// until libllama asks ggml how many backends there are. It asks that when it starts and before it
// loads a model, also in programs that ignore GGML_BACKEND_PATH or open libllama with dlopen.
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "notice.h"

__attribute__((visibility("default"))) size_t ggml_backend_reg_count(void);

static atomic_flag tried = ATOMIC_FLAG_INIT;

// NULL for the program itself, whose handle would find this library again.
static void *library_around(const void *code) {
    Dl_info about;
    struct link_map *object;
    if (!dladdr1(code, &about, (void **)&object, RTLD_DL_LINKMAP) || !object->l_name[0])
        return NULL;
    return dlopen(object->l_name, RTLD_LAZY | RTLD_NOLOAD);
}

static void load_plugin(void *llama) {
    void *(*find)(const char *name), *(*find_device)(int type), *(*load)(const char *path);
    *(void **)&find = dlsym(llama, "ggml_backend_reg_by_name");
    *(void **)&find_device = dlsym(llama, "ggml_backend_dev_by_type");
    *(void **)&load = dlsym(llama, "ggml_backend_load");
    tm_remove_notice();
    // Until the CPU's is there, the host is still loading its own backends.
    if (!find || !find_device || !load || !find_device(0) || find("tunemul") ||
        atomic_flag_test_and_set(&tried))
        return;
    Dl_info self;
    char folder[PATH_MAX], path[PATH_MAX + 32];
    if (!dladdr(&tried, &self) || !realpath(self.dli_fname, folder)) return;
    *strrchr(folder, '/') = '\0';
    snprintf(path, sizeof path, "%s/libggml-tunemul.so", folder);
    // Opened here first, since most of llama.cpp's programs would hide the reason for a failure.
    if (dlopen(path, RTLD_NOW | RTLD_LOCAL)) load(path);
    else fprintf(stderr, "tunemul: not in use: %s\n", dlerror());
}

size_t ggml_backend_reg_count(void) {
    // A process may hold several ggmls, and each caller must get its own.
    void *caller = library_around(__builtin_return_address(0));
    size_t (*count)(void);
    *(void **)&count = caller ? dlsym(caller, "ggml_backend_reg_count") : NULL;
    if (!count) *(void **)&count = dlsym(RTLD_NEXT, "ggml_backend_reg_count");
    if (count && caller && dlsym(caller, "llama_backend_init")) load_plugin(caller);
    if (caller) dlclose(caller);
    return count ? count() : 0;
}
