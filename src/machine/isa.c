#include "machine/isa.h"

#include "base/text.h"
#include "machine/features.h"

static const struct {
    const char *name;
    tm_isa extends;
    bool is_measured;
} sets[TM_ISA_COUNT] = {
    [TM_ISA_GENERIC] = {"generic", TM_ISA_GENERIC, true},
    [TM_ISA_AVX2] = {"avx2", TM_ISA_GENERIC, true},
    [TM_ISA_AVXVNNI] = {"avxvnni", TM_ISA_AVX2, true},
    [TM_ISA_AVX512] = {"avx512", TM_ISA_AVX2, true},
    [TM_ISA_AVX512VNNI] = {"avx512vnni", TM_ISA_AVX512, true},
    [TM_ISA_AVX512BF16] = {"avx512bf16", TM_ISA_AVX512VNNI, true},
    [TM_ISA_AMX] = {"amx", TM_ISA_AVX512VNNI, false},
    [TM_ISA_DOTPROD] = {"dotprod", TM_ISA_GENERIC, false},
    [TM_ISA_I8MM] = {"i8mm", TM_ISA_DOTPROD, false},
};

const char *tm_isa_name(tm_isa isa) { return sets[isa].name; }

bool tm_isa_includes(tm_isa isa, tm_isa other) {
    while (isa > other) isa = sets[isa].extends;
    return isa == other;
}

bool tm_isa_outgrows(tm_isa isa, tm_isa other) {
    return other == TM_ISA_AVX2 && tm_isa_includes(isa, TM_ISA_AVX512);
}

tm_isa tm_isa_measured(tm_isa isa) {
    while (!sets[isa].is_measured) isa = sets[isa].extends;
    return isa;
}

static bool cpu_runs(tm_isa isa) {
    for (; isa != TM_ISA_GENERIC; isa = sets[isa].extends)
        if (!tm_cpu_has_extension(isa)) return false;
    return true;
}

tunemul_status tm_isa_detect(const char *ceiling, tm_isa *isa) {
    char known[128] = "";
    tm_isa named = TM_ISA_GENERIC;
    for (; ceiling && tm_strcasecmp(ceiling, sets[named].name) != 0; named++) {
        tm_append_item(known, sizeof known, sets[named].name);
        if (named + 1 == TM_ISA_COUNT)
            return TM_FAIL(TUNEMUL_INVALID, "unknown instruction set '%s'; TUNEMUL_ISA takes %s",
                           ceiling, known);
    }
    *isa = TM_ISA_COUNT - 1;
    while ((ceiling && !tm_isa_includes(named, *isa)) || !cpu_runs(*isa)) --*isa;
    return TUNEMUL_OK;
}
