// The CPU probe, which times nothing.
#pragma once

#include "machine/machine.h"
#include "profiler/format/profile.h"

tunemul_status tm_probe_cpu(const tm_machine *machine, tm_profile_cpu *cpu);

// Lists the kinds of core, caches and NUMA nodes of a tm_profile_cpu. A tm_hardware_visitor.
tunemul_status tm_list_cpu_parts(hwloc_topology_t hardware, hwloc_const_cpuset_t allowed,
                                 void *cpu);
