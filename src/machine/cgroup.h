// The limits of this process's cgroup, of version 1 or 2, and of its ancestors. `root` goes before
// /proc and /sys: it is "" outside tests.
#pragma once

#include "machine/system.h"

// The CPUs' worth of time that they allow, or 0 if there is no limit.
double tm_cgroup_cpu_quota(const char *root);

// Lowers the machine's figures to what they allow.
void tm_cgroup_limit_memory(const char *root, tm_system_memory *memory);
