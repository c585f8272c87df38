// Deciding whether to stand in for a host's CPU backend, and saying so.
#pragma once

#include "host/host.h"

// False if that fails, or if another ggml has been bound: a process may hold several, of which we
// serve the first that asks.
bool attach_bind(void *library);

// After that. Whatever happens, the backend goes on working. Only the first call does anything.
// True if the backend is now ours.
bool attach_to(gg_registry *cpu);

// Says, once, that the plug-in stays out.
void attach_decline(const char *cause);
