#include "devices/gpu/loader.h"

#include <stdatomic.h>

#include "base/libraries.h"
#include "base/process.h"
#include "base/signals.h"
#include "base/threads.h"

static tm_lock lock = TM_UNLOCKED;

tunemul_status tm_gpu_load(const char *name, const tm_symbol *symbols, size_t count, bool *loaded) {
    tm_lock_take(&lock);
    tm_signals_save();
    // Never unloaded: a driver's threads outlive a context.
    void *library = *loaded ? NULL : tm_library_open(name);
    tm_signals_restore();
    size_t found = 0;
    while (library && found < count &&
           (*symbols[found].address = tm_library_find(library, symbols[found].name)))
        found++;
    *loaded |= found == count;
    if (library && !*loaded) tm_set_error("%s has no %s", name, symbols[found].name);
    const tunemul_status status = *loaded ? TUNEMUL_OK : TUNEMUL_UNSUPPORTED;
    tm_lock_release(&lock);
    return status;
}

bool tm_gpu_was_forked(_Atomic int64_t *first_user) {
    int64_t user = 0;
    return !atomic_compare_exchange_strong(first_user, &user, tm_process_id()) &&
           user != tm_process_id();
}
