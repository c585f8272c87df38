#include "backends/cuda/module.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backends/cuda/kernels/arguments.h"
#include "backends/gpu/loader.h"
#include "base/text.h"

static const char file[] = "libtunemul-cuda.so";

static bool find_own_folder(char folder[TM_PATH_BYTES]) {
    Dl_info about;
    struct link_map *object;
    if (!dladdr1(file, &about, (void **)&object, RTLD_DL_LINKMAP)) return false;
    if (!realpath(object->l_name[0] ? object->l_name : "/proc/self/exe", folder)) return false;
    *strrchr(folder, '/') = '\0';
    return true;
}

static tunemul_status load(const char *path, const tm_cuda_module **module) {
    static void *found;
    static bool loaded;
    TM_TRY(tm_gpu_load(path, &(tm_symbol){"tunemul_cuda_kernels", &found}, 1, &loaded));
    *module = found;
    if ((*module)->revision == TM_CUDA_REVISION) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_UNSUPPORTED, "%s is from another release of tunemul", path);
}

tunemul_status tm_cuda_load_module(const tm_cuda_module **module) {
    static const char *const places[] = {".", "../lib", INSTALLED_LIBRARIES};
    char folder[TM_PATH_BYTES], path[2 * TM_PATH_BYTES];
    const bool has_folder = find_own_folder(folder);
    for (size_t i = 0; i < TM_COUNT(places) && has_folder; i++) {
        snprintf(path, sizeof path, "%s/%s/%s", folder, places[i], file);
        if (access(path, F_OK) == 0) return load(path, module);
    }
    return TM_FAIL(TUNEMUL_UNSUPPORTED, "%s is missing from the folder of tunemul's libraries",
                   file);
}
