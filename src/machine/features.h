#pragma once

#include "machine/isa.h"

// Whether this CPU and its system have what `isa` adds to the set that it extends.
bool tm_cpu_has_extension(tm_isa isa);

// 0 on any other maker's CPU.
unsigned tm_amd_family(void);
