// The kernel table that all the CPU's strategies share, for those who tune it or plan by it.
#pragma once

#include "backends/backend.h"
#include "machine/cores.h"

// NULL if the CPU backend is turned off.
const tm_core *tm_cpu_core(const tm_strategies *list);

// Copies `core` over it, which may change the default strategies.
void tm_cpu_set_core(const tm_strategies *list, const tm_machine *machine, const tm_core *core);
