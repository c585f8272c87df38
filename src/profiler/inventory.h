// Which backends a machine can use, and which of their devices a profile measures.
#pragma once

#include "api/context.h"
#include "ggml/devices.h"
#include "machine/system.h"
#include "profiler/profile.h"

typedef struct tm_inventory {
    tunemul_context *context;
    const tm_ggml_devices *ggml;    // may be NULL
    const tm_system_memory *memory; // the host's; its sizes may be TM_UNKNOWN
    const char *wanted;             // a list of backends, or NULL
} tm_inventory;

// Fills the node's backends, and its devices without their rates. The CPUs come first. Fails if a
// backend is wanted by name and is not available.
tunemul_status tm_take_inventory(const tm_inventory *inventory, tm_node *node);

// NULL for a device of ours.
gg_device *tm_inventory_ggml_device(const tm_inventory *inventory, const tm_profile_device *device);
