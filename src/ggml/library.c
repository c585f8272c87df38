#include "ggml/library.h"

#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"

tunemul_status tm_ggml_find(void *library, const char *name, void *function) {
    *(void **)function = dlsym(library, name);
    if (*(void **)function) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_UNSUPPORTED, "this ggml has no function %s", name);
}

#define FIND(result, name, arguments) TM_TRY(tm_ggml_find(library, "ggml_" #name, &ggml->name));

tunemul_status tm_ggml_bind(void *library, tm_ggml *ggml) {
    *ggml = (tm_ggml){.library = library};
    GG_MAINLINE_FUNCTIONS(FIND)
    GG_COMMON_FUNCTIONS(FIND)
    return TUNEMUL_OK;
}

static tunemul_status bind_fork(void *library, tm_ggml *ggml) {
    *ggml = (tm_ggml){.library = library, .is_fork = true};
    GG_FORK_FUNCTIONS(FIND)
    GG_COMMON_FUNCTIONS(FIND)
    return tm_ggml_find(library, "iqk_repack_tensor", &ggml->fork_repack);
}

// `*library` is NULL if the folder has no such file.
static tunemul_status load(const char *folder, const char *name, void **library) {
    static const char *const endings[] = {"so", "so.0", "dylib"};
    *library = NULL;
    for (size_t i = 0; i < TM_COUNT(endings) && !*library; i++) {
        char path[TM_PATH_BYTES];
        snprintf(path, sizeof path, "%s/%s.%s", folder, name, endings[i]);
        if (access(path, F_OK) != 0) continue;
        *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
        if (!*library) return TM_FAIL(TUNEMUL_IO, "%s", dlerror());
    }
    return TUNEMUL_OK;
}

static void discard_log(int level, const char *text, void *user) {
    (void)level, (void)text, (void)user;
}

tunemul_status tm_ggml_load(const char *folder, tm_ggml *ggml) {
    // Loaded first, these stand in for any others of the same name on the search path.
    void *library;
    TM_TRY(load(folder, "libggml-base", &library));
    TM_TRY(load(folder, "libggml-cpu", &library));
    TM_TRY(load(folder, "libggml", &library));
    if (!library)
        return TM_FAIL(TUNEMUL_IO,
                       "there is no libggml.so in '%s'; name the folder that holds a build of "
                       "ggml's shared libraries",
                       folder);
    if (dlsym(library, "iqk_repack_tensor")) return bind_fork(library, ggml);
    TM_TRY(tm_ggml_bind(library, ggml));
    ggml->log_set(discard_log, NULL);
    if (!ggml->backend_dev_by_type(GG_DEVICE_CPU)) ggml->backend_load_all_from_path(folder);
    if (ggml->backend_dev_by_type(GG_DEVICE_CPU)) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_UNSUPPORTED, "the ggml in '%s' has no backend for this CPU", folder);
}

void *tm_ggml_cpu_function(const tm_ggml *ggml, const char *name) {
    gg_device *cpu = ggml->backend_dev_by_type(GG_DEVICE_CPU);
    return cpu ? ggml->backend_reg_get_proc_address(ggml->backend_dev_backend_reg(cpu), name)
               : NULL;
}
