#include "ggml/build.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "base/text.h"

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

tm_ggml_build tm_ggml_describe_cpu(const tm_ggml *ggml, gg_registry *cpu) {
    static const gg_feature none = {0};
    const gg_feature *(*list)(gg_registry *);
    *(void **)&list = ggml->backend_reg_get_proc_address(cpu, "ggml_backend_get_features");
    tm_ggml_build build = {.version = parse_version(ggml->version()),
                           .features = list ? list(cpu) : NULL};
    if (!build.features) build.features = &none;
    snprintf(build.name, sizeof build.name, "ggml %s", ggml->version());
    for (const gg_feature *feature = build.features; feature->name; feature++) {
        tm_append_item(build.name, sizeof build.name, feature->name);
        build.has_openmp |= strcmp(feature->name, "OPENMP") == 0;
    }
    tm_keep_printable(build.name);
    return build;
}

tm_ggml_build tm_ggml_describe(const tm_ggml *ggml) {
    return tm_ggml_describe_cpu(
        ggml, ggml->backend_dev_backend_reg(ggml->backend_dev_by_type(GG_DEVICE_CPU)));
}

bool tm_ggml_is_unmatched(const char *name, tm_isa isa) {
    const tm_isa measured = tm_isa_measured(isa);
    static const struct {
        const char *name;
        tm_isa match;
    } extensions[] = {{"AVX", TM_ISA_GENERIC},
                      {"AVX2", TM_ISA_GENERIC},
                      {"AVX_VNNI", TM_ISA_AVXVNNI},
                      {"AVX_VNNI", TM_ISA_AVX512VNNI},
                      {"AVX512", TM_ISA_AVX512},
                      {"AVX512_VNNI", TM_ISA_AVX512VNNI},
                      {"AVX512_VBMI", TM_ISA_AVX512VNNI},
                      {"AVX512_BF16", TM_ISA_AVX512VNNI}};
    for (size_t i = 0; i < TM_COUNT(extensions); i++)
        if (strcmp(name, extensions[i].name) == 0 && tm_isa_includes(measured, extensions[i].match))
            return false;
    return strncmp(name, "AVX", 3) == 0 || strncmp(name, "AMX", 3) == 0 ||
           strcmp(name, "NEON") == 0 || strcmp(name, "KLEIDIAI") == 0;
}

const char *tm_ggml_unmatched_isa(const tm_ggml_build *build, tm_isa isa) {
    const gg_feature *feature = build->features;
    while (feature->name && !tm_ggml_is_unmatched(feature->name, isa)) feature++;
    return feature->name;
}
