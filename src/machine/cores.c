#include "machine/cores.h"

#include "base/size.h"
#include "base/text.h"

enum { OTHER, XEON, ZEN_3, ZEN_4, ZEN_5 };

// What no measured core has wanted otherwise.
#define COMMON                                                                                     \
    .near_bytes = 512, .dot_columns = 64, .tile_columns = 64, .grid_columns = 16,                  \
    .tasks_per_worker = 4, .key_block = 128, .attention_rows = 128, .fuses_gate = 1,               \
    .latent_saving = 13

static const tm_core cores[] = {
    [OTHER] = {"generic", .prefetch_level = 2, .cached_units = 48, COMMON},
    [XEON] = {"xeon", .prefetch_level = 2, .cached_units = 48, .quantized_dots_up_to = 9, COMMON},
    [ZEN_3] = {"zen3", .prefetch_level = 1, .stream_bytes = 2048, .cached_units = 40,
               .quantized_dots_up_to = 8, .float_dots_up_to = 24, COMMON},
    // Not measured: Zen 3's caches, with the crossovers of the AVX-512 kernels.
    [ZEN_4] = {"zen4", .prefetch_level = 1, .stream_bytes = 2048, .cached_units = 40, COMMON},
    [ZEN_5] = {"zen5", .prefetch_level = 1, .cached_units = 48, COMMON},
};

tunemul_status tm_find_core(const char *name, unsigned amd_family, tm_isa isa,
                            const tm_core **core) {
    const int older_zen = tm_isa_includes(isa, TM_ISA_AVX512) ? ZEN_4 : ZEN_3;
    const int other = tm_isa_includes(isa, TM_ISA_AVX512VNNI) ? XEON : OTHER;
    *core = &cores[amd_family >= 26 ? ZEN_5 : amd_family >= 23 ? older_zen : other];
    if (!name) return TUNEMUL_OK;
    char known[128] = "";
    for (size_t i = 0; i < TM_COUNT(cores); i++) {
        tm_append_item(known, sizeof known, cores[i].name);
        if (tm_strcasecmp(name, cores[i].name) != 0) continue;
        *core = &cores[i];
        return TUNEMUL_OK;
    }
    return TM_FAIL(TUNEMUL_INVALID, "unknown microarchitecture '%s'; TUNEMUL_CPU takes %s", name,
                   known);
}
