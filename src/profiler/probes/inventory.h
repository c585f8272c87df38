// Which backends a machine can use, and which of their devices a profile measures.
#pragma once

#include "api/context.h"
#include "ggml/devices.h"
#include "machine/system.h"
#include "profiler/format/profile.h"

// What a system or a device that does not say is taken to have free.
enum { TM_ASSUMED_BYTES = 1 << 30 };

typedef struct tm_inventory {
    tunemul_context *context;
    const tm_ggml_devices *ggml;    // may be NULL
    const tm_system_memory *memory; // the host's; its sizes may be TM_UNKNOWN
    const char *wanted;             // a list of backends, or NULL
} tm_inventory;

// Fills the node's backends, and its devices without their rates. The CPUs come first. Fails if a
// backend is wanted by name and is not available.
tunemul_status tm_take_inventory(const tm_inventory *inventory, tm_node *node);

// Sets the device's sizes to what ggml reports.
void tm_read_device_memory(const tm_ggml_devices *ggml, gg_device *handle,
                           tm_profile_device *device);

// NULL for a device of ours.
gg_device *tm_inventory_ggml_device(const tm_inventory *inventory, const tm_profile_device *device);
