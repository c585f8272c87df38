// Loading a vendor's library at run time.
#pragma once

#include "base/status.h"

typedef struct tm_symbol {
    const char *name;
    void **address;
} tm_symbol;

// Does nothing if `*loaded` is set, and sets it once all symbols are found. Any thread may call.
tunemul_status tm_gpu_load(const char *name, const tm_symbol *symbols, size_t count, bool *loaded);

// Whether another process was the first to pass this variable, which starts as 0. A driver's
// threads do not survive a fork, so in the child its commands would never end.
bool tm_gpu_was_forked(_Atomic int64_t *first_user);
