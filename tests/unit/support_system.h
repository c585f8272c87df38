// Stand-ins for the clock and the allocator. The linker sends the library's calls here, but not
// those of its dependencies.
#pragma once

#include <stdint.h>

// From here on, time passes only when a test says so, and by a millisecond at each reading. So
// built-in strategies take a few milliseconds, always the same ones. For one thread only.
void use_pretend_clock(void);
void pass_time(double microseconds);
void make_readings_free(int count);

// Counts every attempt since the program started.
int64_t allocations(void);
// Fails one allocation, after this many more have succeeded.
void fail_allocation_after(int64_t successes);
// From here on, Jansson's are among them.
void count_json_allocations(void);

void use_real_system(void);

// The share of the pretend clock's time for which other work has kept the threads waiting.
void pretend_waiting(double share);
