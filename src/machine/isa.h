// Instruction sets that kernels are written for.
#pragma once

#include "base/status.h"

// Of two that a CPU runs, the later is the better.
typedef enum tm_isa {
    TM_ISA_GENERIC,
    TM_ISA_AVX2,
    TM_ISA_AVXVNNI,
    TM_ISA_AVX512,
    TM_ISA_AVX512VNNI,
    TM_ISA_AVX512BF16,
    TM_ISA_AMX,
    TM_ISA_DOTPROD,
    TM_ISA_I8MM,
    TM_ISA_COUNT
} tm_isa;

const char *tm_isa_name(tm_isa isa);

// Whether every CPU that runs `isa` runs `other`.
bool tm_isa_includes(tm_isa isa, tm_isa other);

// Whether `isa` has the same kernels as `other`, on wider vectors.
bool tm_isa_outgrows(tm_isa isa, tm_isa other);

// The best that `isa` includes and whose kernels have been measured on real hardware.
tm_isa tm_isa_measured(tm_isa isa);

// The best that this CPU runs, up to the named ceiling unless that is NULL.
tunemul_status tm_isa_detect(const char *ceiling, tm_isa *isa);
