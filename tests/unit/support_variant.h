// On an emulated CPU, TUNEMUL_TEST_VARIANT names the instruction set that must be detected there.
// Emulation is slow, so the kernels' tests then leave out whatever is not that set's own.
#pragma once

#include "machine/isa.h"

// Whether a variant is under test, and which.
bool find_variant(tm_isa *variant);
bool is_variant_run(void);

// The best that the CPU runs, which must be the variant if there is one.
tm_isa detect_isa(void);
