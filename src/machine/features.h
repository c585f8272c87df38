#pragma once

#include "machine/isa.h"

// Whether this CPU and its system have what `isa` adds to the set that it extends.
bool tm_cpu_has_extension(tm_isa isa);

// Whether a core reads memory fastest when asked for it straight into the first-level cache. Zen 5
// does. Intel's have few buffers at that level, and go further with a stop at the second.
bool tm_cpu_prefetches_directly(void);
