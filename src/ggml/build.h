// What a build of mainline ggml says of itself.
#pragma once

#include "ggml/library.h"
#include "machine/isa.h"

typedef struct gg_feature {
    const char *name, *value;
} gg_feature;

typedef struct tm_ggml_build {
    // Its version and the features of its CPU backend: what its speed depends on.
    char name[256];
    int64_t version;            // as TM_GGML_VERSION makes it; 0 if it has another form
    const gg_feature *features; // the last has no name
    bool has_openmp;
} tm_ggml_build;

#define TM_GGML_VERSION(major, minor, patch)                                                       \
    ((((int64_t)(major)*100000) + (minor)) * 100000 + (patch))

// The first needs the CPU backend to be in ggml's list.
tm_ggml_build tm_ggml_describe(const tm_ggml *ggml);
tm_ggml_build tm_ggml_describe_cpu(const tm_ggml *ggml, gg_registry *cpu);

// An instruction set that it uses, and for which `isa` has no measured kernels; or NULL.
const char *tm_ggml_unmatched_isa(const tm_ggml_build *build, tm_isa isa);

// True of Arm's vectors and KleidiAI, and of any x86 extension that none of the measured kernels of
// `isa` is a match for, also one yet to be named.
bool tm_ggml_is_unmatched(const char *name, tm_isa isa);
