// A backend's file is libggml-NAME.so, or the best of several libggml-NAME-VARIANT.so.
#include "ggml/loadable.h"

#include <string.h>

#include "base/files.h"
#include "base/libraries.h"
#include "base/paths.h"
#include "base/process.h"

static bool is_plugin(const char *path) { return strstr(tm_base_name(path), "tunemul") != NULL; }

typedef struct search {
    const char *folder, *backend;
    char *best;
    int best_score;
} search;

// 0 if it cannot run on this machine, or if it is our plug-in under another name.
static int score_of(const char *path) {
    void *library = tm_library_open(path);
    if (!library) return 0;
    int (*rate)(void);
    *(void **)&rate = tm_library_find(library, "ggml_backend_score");
    const int score = rate && !tm_library_find(library, "ggml_tunemul_attach") ? rate() : 0;
    tm_library_close(library);
    return score;
}

static void consider(const char *name, void *user) {
    search *search = user;
    char pattern[2 * TM_NAME_BYTES], path[TM_PATH_BYTES];
    snprintf(pattern, sizeof pattern, TM_LIBRARY("ggml-%s-*"), search->backend);
    if (!tm_matches(pattern, name) || is_plugin(name) || !tm_join_path(path, search->folder, name))
        return;
    const int score = score_of(path);
    if (score <= search->best_score) return;
    search->best_score = score;
    memcpy(search->best, path, sizeof path);
}

static bool find_backend(const char *folder, const char *backend, char path[TM_PATH_BYTES]) {
    search search = {folder, backend, path, 0};
    tm_folder_visit(folder, consider, &search);
    if (search.best_score > 0) return true;
    return snprintf(path, TM_PATH_BYTES, "%s/" TM_LIBRARY("ggml-%s"), folder, backend) <
               TM_PATH_BYTES &&
           tm_file_exists(path);
}

void *tm_ggml_load_cpu(const char *folder, gg_registry **registry) {
    char path[TM_PATH_BYTES];
    void *library = find_backend(folder, "cpu", path) ? tm_library_open(path) : NULL;
    *registry = NULL;
    if (library && !tm_library_find(library, "ggml_tunemul_attach")) {
        int (*rate)(void);
        gg_registry *(*start)(void);
        *(void **)&rate = tm_library_find(library, "ggml_backend_score");
        *(void **)&start = tm_library_find(library, "ggml_backend_init");
        if (start && (!rate || rate() > 0)) *registry = start();
    }
    if (*registry) return library;
    tm_set_error("the ggml in '%s' has no backend for this CPU", folder);
    return NULL;
}

typedef struct backends {
    char names[32][TM_NAME_BYTES]; // sorted, and without repeats
    size_t count;
    bool has_cpu;
} backends;

static void note_backend(const char *file, void *user) {
    backends *all = user;
    if (!tm_matches(TM_LIBRARY("ggml-*"), file) || is_plugin(file)) return;
    const char *start = file + strlen(TM_LIBRARY_PREFIX "ggml-");
    char name[TM_NAME_BYTES];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(start, "-."), start);
    size_t place = 0;
    while (place < all->count && strcmp(all->names[place], name) < 0) place++;
    if (strcmp(name, "base") == 0 || all->count == TM_COUNT(all->names) ||
        strcmp(all->names[place], name) == 0)
        return;
    memmove(all->names + place + 1, all->names + place, (all->count++ - place) * sizeof name);
    memcpy(all->names[place], name, sizeof name);
    all->has_cpu |= strcmp(name, "cpu") == 0;
}

tunemul_status tm_ggml_load_backends(const tm_ggml *ggml, const char *folder) {
    gg_registry *(*load)(const char *path);
    TM_TRY(tm_ggml_find(ggml->library, "ggml_backend_load", &load));
    backends all = {0};
    tm_folder_visit(folder, note_backend, &all);
    if (!all.has_cpu) return TUNEMUL_OK;
    char path[TM_PATH_BYTES];
    for (size_t i = 0; i < all.count; i++)
        if (find_backend(folder, all.names[i], path)) load(path);
    const char *extra = tm_setting(NULL, "GGML_BACKEND_PATH");
    if (extra && !is_plugin(extra)) load(extra);
    return TUNEMUL_OK;
}
