// Loading a vendor's library at run time.
#pragma once

#include "base/status.h"

typedef struct tm_symbol {
    const char *name;
    void **address;
} tm_symbol;

// Does nothing if `*loaded` is set, and sets it once all symbols are found. Any thread may call.
tunemul_status tm_gpu_load(const char *name, const tm_symbol *symbols, size_t count, bool *loaded);
