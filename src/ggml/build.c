#include "ggml/build.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "base/text.h"

typedef struct feature {
    const char *name, *value;
} feature;

static int64_t parse_version(const char *text) {
    int64_t parts[3];
    for (int i = 0; i < 3; i++) {
        char *end;
        parts[i] = tm_clamp(strtol(text, &end, 10), 0, 99999);
        if (end == text || (i < 2 && *end != '.')) return 0;
        text = end + 1;
    }
    return TM_GGML_VERSION(parts[0], parts[1], parts[2]);
}

// Any x86 extension after AVX2, also one that has no name yet.
static bool is_unmatched_isa(const char *name) {
    return strncmp(name, "AMX", 3) == 0 ||
           (strncmp(name, "AVX", 3) == 0 && strcmp(name, "AVX") != 0 && strcmp(name, "AVX2") != 0);
}

tm_ggml_build tm_ggml_describe(const tm_ggml *ggml) {
    tm_ggml_build build = {.version = parse_version(ggml->version())};
    snprintf(build.name, sizeof build.name, "ggml %s", ggml->version());
    const feature *(*list)(gg_registry *);
    *(void **)&list = tm_ggml_cpu_function(ggml, "ggml_backend_get_features");
    gg_registry *cpu = ggml->backend_dev_backend_reg(ggml->backend_dev_by_type(GG_DEVICE_CPU));
    for (const feature *feature = list ? list(cpu) : NULL; feature && feature->name; feature++) {
        tm_append_item(build.name, sizeof build.name, feature->name);
        build.has_openmp |= strcmp(feature->name, "OPENMP") == 0;
        if (!build.unmatched_isa && is_unmatched_isa(feature->name))
            build.unmatched_isa = feature->name;
    }
    tm_keep_printable(build.name);
    return build;
}
