// Loops that show how fast an instruction set can multiply.
#pragma once

#include "machine/isa.h"

// Each returns how many operations it did.
typedef struct tm_ceiling_loops {
    int64_t (*integers)(int64_t turns);
    int64_t (*floats)(int64_t turns);
    int64_t (*bf16)(int64_t turns);
} tm_ceiling_loops;

// NULL for portable C.
const tm_ceiling_loops *tm_ceiling_loops_for(tm_isa isa);
