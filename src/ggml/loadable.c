// A backend's file is libggml-NAME.so, or the best of several libggml-NAME-VARIANT.so.
#include "ggml/loadable.h"

#include <dirent.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

typedef gg_registry *backend_loader(const char *path);

static const char prefix[] = "libggml-";

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static bool is_plugin(const char *path) {
    const char *slash = strrchr(path, '/');
    return strstr(slash ? slash : path, "tunemul") != NULL;
}

static int is_backend(const struct dirent *entry) {
    const char *file = entry->d_name;
    return starts_with(file, prefix) && tm_ends_with(file, ".so") &&
           !starts_with(file, "libggml-base.") && !is_plugin(file);
}

// In no locale's order, so that the files of one backend follow each other.
static int by_name(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

static size_t stem_length(const char *file) {
    return strlen(prefix) + strcspn(file + strlen(prefix), "-.");
}

static bool is_same_backend(const char *a, const char *b) {
    return stem_length(a) == stem_length(b) && strncmp(a, b, stem_length(a)) == 0;
}

// 0 if it cannot run on this machine.
static int variant_score(const char *path) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) return 0;
    int (*score)(void);
    *(void **)&score = dlsym(library, "ggml_backend_score");
    const int result = score ? score() : 0;
    dlclose(library);
    return result;
}

// Of one backend's files. The plain one serves only if no variant does.
static void load_best(backend_loader *load, const char *folder, struct dirent **files, int count) {
    char best[TM_PATH_BYTES] = "", path[TM_PATH_BYTES];
    int best_score = 0;
    for (int i = 0; i < count; i++) {
        const char *file = files[i]->d_name;
        if (snprintf(path, sizeof path, "%s/%s", folder, file) >= TM_PATH_BYTES) continue;
        const bool is_variant = file[stem_length(file)] == '-';
        const int score = is_variant ? variant_score(path) : 0;
        if (is_variant ? score <= best_score : best_score > 0) continue;
        best_score = score;
        memcpy(best, path, sizeof best);
    }
    if (best[0]) load(best);
}

static bool has_cpu(struct dirent **files, int count) {
    for (int i = 0; i < count; i++)
        if (is_same_backend(files[i]->d_name, "libggml-cpu")) return true;
    return false;
}

static void load_all(backend_loader *load, const char *folder, struct dirent **files, int count) {
    for (int first = 0, end = 1; first < count; end++) {
        if (end < count && is_same_backend(files[first]->d_name, files[end]->d_name)) continue;
        load_best(load, folder, files + first, end - first);
        first = end;
    }
    const char *extra = tm_setting(NULL, "GGML_BACKEND_PATH");
    if (extra && !is_plugin(extra)) load(extra);
}

tunemul_status tm_ggml_load_backends(const tm_ggml *ggml, const char *folder) {
    backend_loader *load;
    TM_TRY(tm_ggml_find(ggml->library, "ggml_backend_load", &load));
    struct dirent **files = NULL;
    const int count = scandir(folder, &files, is_backend, by_name);
    if (has_cpu(files, count)) load_all(load, folder, files, count);
    for (int i = 0; i < count; i++) free(files[i]);
    free(files);
    return TUNEMUL_OK;
}
