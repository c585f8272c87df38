// Preloaded by `tunemul run`, into programs of any kind, so it needs only libc and does nothing
// until ggml lists a backend. Whether that is linked in or loaded, libggml then asks libggml-base
// how many devices it has, and that call comes here.
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "host/program.h"
#include "say.h"

#pragma GCC visibility push(default)
size_t ggml_backend_reg_dev_count(void *registry);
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

static void *find_and_close(void *library, const char *name) {
    void *function = library ? dlsym(library, name) : NULL;
    if (library) dlclose(library);
    return function;
}

// A process may hold several ggmls, and each caller must get its own. A library that was opened
// privately and jumped here leaves no trace of itself, so the last resort is any that has the name.
static void *wrapped(const void *caller, const char *name) {
    void *function = find_and_close(library_around(caller), name);
    if (!function) function = dlsym(RTLD_NEXT, name);
    for (const struct link_map *object = _r_debug.r_map; object && !function;
         object = object->l_next)
        if (strncmp(basename(object->l_name), "libggml", strlen("libggml")) == 0)
            function = find_and_close(dlopen(object->l_name, RTLD_LAZY | RTLD_NOLOAD), name);
    return function;
}

static void attach(const void *caller, void *cpu) {
    Dl_info self;
    char folder[PATH_MAX], path[PATH_MAX + 32];
    if (atomic_flag_test_and_set(&tried) || !dladdr(&tried, &self) ||
        !realpath(self.dli_fname, folder))
        return;
    *strrchr(folder, '/') = '\0';
    snprintf(path, sizeof path, "%s/libggml-tunemul.so", folder);
    void *plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    bool (*entry)(const void *, void *);
    *(void **)&entry = plugin ? dlsym(plugin, "ggml_tunemul_attach") : NULL;
    if (entry) entry(caller, cpu);
    else tm_say_inactive(dlerror());
}

size_t ggml_backend_reg_dev_count(void *registry) {
    const void *caller = __builtin_return_address(0);
    size_t (*count)(void *);
    const char *(*name_of)(void *);
    *(void **)&count = wrapped(caller, __func__);
    *(void **)&name_of = wrapped(caller, "ggml_backend_reg_name");
    const char *name = name_of ? name_of(registry) : "";
    if (strcmp(name, "CPU") == 0) attach(caller, registry);
    // An older RPC server would offer its BLAS in place of the CPU, though that cannot run a model.
    if (strcmp(name, "BLAS") == 0 && tm_program_is_rpc_server()) return 0;
    return count ? count(registry) : 0;
}

// An RPC server's `-d tunemul` names the CPU, which we stand in for.
void *ggml_backend_dev_by_name(const char *name) {
    void *(*find)(const char *name);
    *(void **)&find = wrapped(__builtin_return_address(0), __func__);
    if (!find) return NULL;
    return find(strcasecmp(name, "tunemul") == 0 ? "CPU" : name);
}
