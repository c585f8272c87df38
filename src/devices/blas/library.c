#include "devices/blas/library.h"

#include <stdio.h>

#include "base/libraries.h"
#include "base/process.h"
#include "base/text.h"
#include "base/threads.h"

static tm_lock users_lock = TM_UNLOCKED;
static int users, threads_before;

static bool load(const char *name, tm_blas *blas, char *description, size_t description_bytes) {
    // Never unloaded: its threads may outlive a context.
    void *library = tm_library_open(name);
    if (!library) return false;
    const char *(*configuration)(void);
    *(void **)&configuration = tm_library_find(library, "openblas_get_config");
    *(void **)&blas->get_threads = tm_library_find(library, "openblas_get_num_threads");
    *(void **)&blas->set_threads = tm_library_find(library, "openblas_set_num_threads");
    *(void **)&blas->sgemm = tm_library_find(library, "cblas_sgemm");
    snprintf(description, description_bytes, "%s", configuration ? configuration() : name);
    if (!blas->sgemm) tm_set_error("%s has no cblas_sgemm", name);
    return blas->sgemm != NULL;
}

tunemul_status tm_blas_load(tm_blas *blas, char *description, size_t description_bytes) {
    static const char *const usual[] = {"libopenblas.so.0", "libcblas.so.3", "libblas.so.3"};
    const char *named = tm_setting(NULL, "TUNEMUL_BLAS");
    if (named) {
        if (load(named, blas, description, description_bytes)) return TUNEMUL_OK;
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "TUNEMUL_BLAS: %s", tunemul_last_error());
    }
    for (size_t i = 0; i < TM_COUNT(usual); i++)
        if (load(usual[i], blas, description, description_bytes)) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_UNSUPPORTED,
                   "no CBLAS was found; install OpenBLAS, or name a library in TUNEMUL_BLAS");
}

void tm_blas_enter(const tm_blas *blas) {
    if (!blas->get_threads || !blas->set_threads) return;
    tm_lock_take(&users_lock);
    if (users++ == 0) {
        threads_before = blas->get_threads();
        blas->set_threads(1);
    }
    tm_lock_release(&users_lock);
}

void tm_blas_leave(const tm_blas *blas) {
    if (!blas->get_threads || !blas->set_threads) return;
    tm_lock_take(&users_lock);
    if (--users == 0) blas->set_threads(threads_before);
    tm_lock_release(&users_lock);
}
