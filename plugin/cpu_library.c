#include "cpu_library.h"

#include "base/libraries.h"
#include "base/paths.h"
#include "base/process.h"
#include "ggml/loadable.h"

// `file` is any in the folder.
static gg_registry *load_beside(char *file) {
    char path[TM_PATH_BYTES];
    tm_cut_base_name(file);
    void *library = tm_ggml_find_backend(file, "cpu", path) ? tm_library_open(path) : NULL;
    if (!library || tm_library_find(library, "ggml_tunemul_attach")) return NULL;
    int (*rate)(void);
    gg_registry *(*start)(void);
    *(void **)&rate = tm_library_find(library, "ggml_backend_score");
    *(void **)&start = tm_library_find(library, "ggml_backend_init");
    return start && (!rate || rate() > 0) ? start() : NULL;
}

gg_registry *cpu_library_load(void) {
    static const char here = 0;
    char file[TM_PATH_BYTES];
    // The program's own come first: we may be a stray copy in the current folder.
    gg_registry *cpu = tm_program_path(file) ? load_beside(file) : NULL;
    return cpu || !tm_library_path(&here, file) ? cpu : load_beside(file);
}
