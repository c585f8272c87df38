#include "backends/gpu/loader.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/signals.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

tunemul_status tm_gpu_load(const char *name, const tm_symbol *symbols, size_t count, bool *loaded) {
    pthread_mutex_lock(&lock);
    tm_signals_save();
    // Never unloaded: a driver's threads outlive a context.
    void *library = *loaded ? NULL : dlopen(name, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    tm_signals_restore();
    size_t found = 0;
    while (library && found < count &&
           (*symbols[found].address = dlsym(library, symbols[found].name)))
        found++;
    *loaded |= found == count;
    const char *cause = *loaded ? NULL : dlerror();
    const tunemul_status status =
        *loaded ? TUNEMUL_OK : TM_FAIL(TUNEMUL_UNSUPPORTED, "%s", cause ? cause : name);
    pthread_mutex_unlock(&lock);
    return status;
}

bool tm_gpu_was_forked(_Atomic pid_t *first_user) {
    pid_t user = 0;
    return !atomic_compare_exchange_strong(first_user, &user, getpid()) && user != getpid();
}
