// Preloaded by `tunemul run`, into programs of any kind, so it needs only libc and does nothing
// until libllama asks ggml how many backends there are. It asks that when it starts and before it
// loads a model, also in programs that ignore GGML_BACKEND_PATH or open libllama with dlopen.
// An RPC server has no libllama, and gets the plug-in once it has loaded its own backends.
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "notice.h"
#include "program.h"

#pragma GCC visibility push(default)
size_t ggml_backend_reg_count(void);
void ggml_backend_load_all(void);
void *ggml_backend_dev_by_name(const char *name);
#pragma GCC visibility pop

static atomic_flag tried = ATOMIC_FLAG_INIT;

// NULL for the program itself, whose handle would find this library again.
static void *library_around(const void *code) {
    Dl_info about;
    struct link_map *object;
    if (!dladdr1(code, &about, (void **)&object, RTLD_DL_LINKMAP) || !object->l_name[0])
        return NULL;
    return dlopen(object->l_name, RTLD_LAZY | RTLD_NOLOAD);
}

static void load_plugin(void *scope) {
    void *(*find)(const char *name), *(*find_device)(int type), *(*load)(const char *path);
    *(void **)&find = dlsym(scope, "ggml_backend_reg_by_name");
    *(void **)&find_device = dlsym(scope, "ggml_backend_dev_by_type");
    *(void **)&load = dlsym(scope, "ggml_backend_load");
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

static void *find_and_close(void *library, const char *name) {
    void *function = library ? dlsym(library, name) : NULL;
    if (library) dlclose(library);
    return function;
}

// A process may hold several ggmls, and each caller must get its own. A library that was opened
// privately and jumped here leaves no trace of itself, so the last resort is ggml's usual name.
static void *wrapped(const void *caller, const char *name) {
    void *function = find_and_close(library_around(caller), name);
    if (!function) function = dlsym(RTLD_NEXT, name);
    if (!function) function = find_and_close(dlopen("libggml.so.0", RTLD_LAZY | RTLD_NOLOAD), name);
    if (!function) function = find_and_close(dlopen("libggml.so", RTLD_LAZY | RTLD_NOLOAD), name);
    return function;
}

size_t ggml_backend_reg_count(void) {
    size_t (*count)(void);
    *(void **)&count = wrapped(__builtin_return_address(0), __func__);
    void *caller = library_around(__builtin_return_address(0));
    if (count && caller && dlsym(caller, "llama_backend_init")) load_plugin(caller);
    if (caller) dlclose(caller);
    return count ? count() : 0;
}

void ggml_backend_load_all(void) {
    void (*load_all)(void);
    *(void **)&load_all = wrapped(__builtin_return_address(0), __func__);
    if (load_all) load_all();
    if (tm_program_is_rpc_server()) load_plugin(RTLD_NEXT);
}

// Where the plug-in has declined a server, `-d tunemul` serves on the host's CPU.
void *ggml_backend_dev_by_name(const char *name) {
    void *(*find)(const char *name);
    *(void **)&find = wrapped(__builtin_return_address(0), __func__);
    void *device = find ? find(name) : NULL;
    if (device || !find || strcasecmp(name, "tunemul") != 0) return device;
    return tm_program_is_rpc_server() ? find("CPU") : NULL;
}
