// What a build of mainline ggml says of itself.
#pragma once

#include "ggml/library.h"

typedef struct tm_ggml_build {
    // Its version and the features of its CPU backend: what its speed depends on.
    char name[256];
    int64_t version; // as TM_GGML_VERSION makes it; 0 if it has another form
    bool has_openmp;
    const char *unmatched_isa; // one that we have no measured kernels for, or NULL
} tm_ggml_build;

#define TM_GGML_VERSION(major, minor, patch)                                                       \
    ((((int64_t)(major)*100000) + (minor)) * 100000 + (patch))

// Needs the CPU backend to be loaded.
tm_ggml_build tm_ggml_describe(const tm_ggml *ggml);
