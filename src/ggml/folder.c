#include "ggml/folder.h"

#include <stdio.h>

#include "base/files.h"
#include "base/libraries.h"
#include "base/text.h"
#include "ggml/loadable.h"

static bool find_library(const char *folder, const char *name, char path[TM_PATH_BYTES]) {
    // A package that is only for running programs has no file without a version.
    static const char *const endings[] = {TM_LIBRARY_SUFFIX, ".so.1",    ".so.0",
                                          ".dylib",          ".1.dylib", ".0.dylib"};
    for (size_t i = 0; i < TM_COUNT(endings); i++)
        if (snprintf(path, TM_PATH_BYTES, "%s/" TM_LIBRARY_PREFIX "%s%s", folder, name,
                     endings[i]) < TM_PATH_BYTES &&
            tm_file_exists(path))
            return true;
    return false;
}

// `*library` is NULL if the folder has no such file.
static tunemul_status load(const char *folder, const char *name, void **library) {
    char path[TM_PATH_BYTES];
    *library = NULL;
    if (!find_library(folder, name, path)) return TUNEMUL_OK;
    *library = tm_library_open(path);
    return *library ? TUNEMUL_OK : TUNEMUL_IO;
}

// A build folder has everything in bin. An installation has its libraries in lib, and its loadable
// backends in bin or libexec.
static const char *const library_places[] = {
    "", "/lib", "/lib64", "/bin", "/../lib", "/../lib64", "/lib/ollama", "/../lib/ollama"};
static const char *const backend_places[] = {"", "/../bin", "/../libexec"};

static tunemul_status find_libraries(const char *given, char folder[TM_PATH_BYTES]) {
    char path[TM_PATH_BYTES];
    for (size_t i = 0; i < TM_COUNT(library_places) && given[0]; i++)
        if (snprintf(folder, TM_PATH_BYTES, "%s%s", given, library_places[i]) < TM_PATH_BYTES &&
            (find_library(folder, "ggml", path) || find_library(folder, "ggml-base", path)))
            return TUNEMUL_OK;
    return TM_FAIL(
        TUNEMUL_IO,
        "there is no " TM_LIBRARY("ggml") " in '%s'; name the folder that holds a build of ggml's "
                                          "shared libraries",
        given);
}

static bool has_cpu(const tm_ggml *ggml) {
    return ggml->backend_dev_by_type(GG_DEVICE_CPU) != NULL;
}

static tunemul_status find_backends(const tm_ggml *ggml, const char *libraries) {
    char folder[TM_PATH_BYTES];
    for (size_t i = 0; i < TM_COUNT(backend_places) && !has_cpu(ggml); i++)
        if (snprintf(folder, sizeof folder, "%s%s", libraries, backend_places[i]) < TM_PATH_BYTES)
            TM_TRY(tm_ggml_load_backends(ggml, folder));
    return TUNEMUL_OK;
}

static void discard_log(int level, const char *text, void *user) {
    (void)level, (void)text, (void)user;
}

void tm_ggml_load_base(const char *folder) {
    char libraries[TM_PATH_BYTES];
    void *library;
    if (find_libraries(folder, libraries) == TUNEMUL_OK)
        (void)load(libraries, "ggml-base", &library);
}

static gg_device *lone_cpu;

static gg_device *find_lone_device(int type) { return type == GG_DEVICE_CPU ? lone_cpu : NULL; }

// Ollama has no libggml: its list of backends is hidden in its program. Ours is then the CPU alone.
static tunemul_status load_without_list(const char *folder, tm_ggml *ggml) {
    gg_registry *registry;
    void *library = tm_ggml_load_cpu(folder, &registry);
    if (!library) return TUNEMUL_UNSUPPORTED;
    gg_device *(*device_of)(gg_registry *, size_t);
    TM_TRY(tm_ggml_bind(library, ggml));
    TM_TRY(tm_ggml_find(library, "ggml_backend_reg_dev_get", &device_of));
    lone_cpu = device_of(registry, 0);
    ggml->backend_dev_by_type = find_lone_device;
    ggml->log_set(discard_log, NULL);
    return TUNEMUL_OK;
}

tunemul_status tm_ggml_load(const char *folder, tm_ggml *ggml) {
    char libraries[TM_PATH_BYTES];
    TM_TRY(find_libraries(folder, libraries));
    // Loaded first, these stand in for any others of the same name on the search path.
    void *library;
    TM_TRY(load(libraries, "ggml-base", &library));
    TM_TRY(load(libraries, "ggml-cpu", &library));
    TM_TRY(load(libraries, "ggml", &library));
    if (!library) return load_without_list(libraries, ggml);
    if (tm_library_find(library, "iqk_repack_tensor")) return tm_ggml_bind_fork(library, ggml);
    TM_TRY(tm_ggml_bind(library, ggml));
    TM_TRY(tm_ggml_find(library, "ggml_backend_dev_by_type", &ggml->backend_dev_by_type));
    ggml->log_set(discard_log, NULL);
    TM_TRY(find_backends(ggml, libraries));
    if (has_cpu(ggml)) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_UNSUPPORTED, "the ggml in '%s' has no backend for this CPU", folder);
}
