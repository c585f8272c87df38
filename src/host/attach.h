// Deciding whether to stand in for a host's CPU backend, and saying so.
#pragma once

#include "host.h"

// Binds the ggml that `caller` is in. False if that fails, or if another ggml has been bound: a
// process may hold several, of which we serve the first that asks.
bool attach_bind(const void *caller);

// After that. Whatever happens, the backend goes on working. Only the first call does anything.
void attach_to(gg_registry *cpu);

// Says, once, that the plug-in stays out.
void attach_decline(const char *cause);
