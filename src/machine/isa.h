// Instruction sets that kernels are written for. Each includes those before it.
#pragma once

#include "base/status.h"

typedef enum tm_isa { TM_ISA_GENERIC, TM_ISA_AVX2, TM_ISA_COUNT } tm_isa;

const char *tm_isa_name(tm_isa isa);

// The best that this CPU runs, up to the named ceiling unless that is NULL.
tunemul_status tm_isa_detect(const char *ceiling, tm_isa *isa);

// Whether this CPU has float vectors wider than any that our kernels use.
bool tm_cpu_has_wider_floats(void);
