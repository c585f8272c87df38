#include "devices/cuda/module.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "base/libraries.h"
#include "base/paths.h"
#include "base/text.h"
#include "devices/cuda/kernels/arguments.h"
#include "devices/gpu/loader.h"

static const char file[] = "libtunemul-cuda.so";

static bool find_own_folder(char folder[TM_PATH_BYTES]) {
    char path[TM_PATH_BYTES];
    if (!tm_library_path(file, path) || !tm_real_path(path, folder)) return false;
    tm_cut_base_name(folder);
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
        if (tm_file_exists(path)) return load(path, module);
    }
    return TM_FAIL(TUNEMUL_UNSUPPORTED, "%s is missing from the folder of tunemul's libraries",
                   file);
}
