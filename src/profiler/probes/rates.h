// All that a profile times on processors: memory, the embedding lookup, and each device.
#pragma once

#include "profiler/cases.h"
#include "profiler/probes/inventory.h"
#include "profiler/watch.h"

typedef struct tm_rate_request {
    const tm_inventory *inventory;
    const tm_wanted *wanted;
    bool reads;             // of memory
    const tm_tensor *table; // to look rows up in; may be NULL
    int64_t passes;
} tm_rate_request;

// Measures those, and the devices that the node lists, by the watch's end.
tunemul_status tm_measure_rates(const tm_rate_request *request, const tm_watch *watch,
                                tm_node *node);
