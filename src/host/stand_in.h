// Stands in for the host's CPU backend, by replacing a few of its functions with ours. The host
// keeps its own device, threads and buffers.
#pragma once

#include "host/host.h"

// Once the host's CPU backend is bound and the layout is known. A trial does not adjust the other
// devices, since the host's list of them may be half built.
void stand_in_install(bool adjusts_other_devices);

// By this copy of the plug-in or by another.
bool stand_in_is_installed(gg_registry *cpu);

// Of one of the CPU's backends that was started since; NULL for any other.
struct stream *stand_in_stream(gg_backend *backend);
