#pragma once

#include "machine/isa.h"

// Whether this CPU and its system have what `isa` adds to the set that it extends.
bool tm_cpu_has_extension(tm_isa isa);

// 0 on any other maker's CPU.
unsigned tm_amd_family(void);

typedef struct tm_cpu_name {
    char model[64], family[8], number[8];
} tm_cpu_name;

// From the CPU itself, which only x86-64 allows.
bool tm_cpu_ask_name(tm_cpu_name *name);
