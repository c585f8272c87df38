#include "cpu_library.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "host/host.h"

typedef struct candidate {
    void *library;
    int score;
} candidate;

// A library without a score counts only if it is the plain libggml-cpu.so, as in ggml.
static void consider(const char *folder, const char *name, bool is_plain, candidate *best) {
    char path[TM_PATH_BYTES];
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path) return;
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) return;
    int (*rate)(void);
    *(void **)&rate = dlsym(library, "ggml_backend_score");
    const bool is_backend =
        dlsym(library, "ggml_backend_init") && !dlsym(library, "ggml_tunemul_attach");
    const int score = !is_backend ? 0 : rate ? rate() : is_plain;
    void *loser = score > best->score ? best->library : library;
    if (score > best->score) *best = (candidate){library, score};
    if (loser) dlclose(loser);
}

static void consider_variants(const char *folder, candidate *best) {
    DIR *listing = opendir(folder);
    if (!listing) return;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (fnmatch("libggml-cpu-*.so", entry->d_name, 0) == 0)
            consider(folder, entry->d_name, false, best);
    closedir(listing);
}

gg_registry *cpu_library_load(void) {
    static const char here = 0;
    char own[TM_PATH_BYTES], program[TM_PATH_BYTES];
    host_folder_of(&here, own, sizeof own);
    if (realpath("/proc/self/exe", program)) *strrchr(program, '/') = '\0';
    else program[0] = '\0';
    const char *const folders[] = {program, own};
    candidate best = {0};
    for (size_t i = 0; i < TM_COUNT(folders); i++) consider_variants(folders[i], &best);
    for (size_t i = 0; i < TM_COUNT(folders) && !best.library; i++)
        if (folders[i][0]) consider(folders[i], "libggml-cpu.so", true, &best);
    gg_registry *(*start)(void);
    *(void **)&start = best.library ? dlsym(best.library, "ggml_backend_init") : NULL;
    return start ? start() : NULL;
}
