#pragma once

// The CPUs' worth of time that this process's cgroup (version 1 or 2) and its ancestors allow, or 0
// if there is no limit. `root` goes before /proc and /sys: it is "" outside tests.
double tm_cgroup_cpu_quota(const char *root);
