// Linked into the tests of kernels and layouts, harness.c leaves each of their contexts with one
// device's strategies alone. Each backend's folder says how.
#pragma once

#include "support_strategies.h"

typedef struct device_harness {
    const char *backends; // the CPU's and the device's
    void (*prepare)(tunemul_options options);
    // The batches for which a strategy is a type's untuned choice; 0 if they are not to meet.
    int64_t (*up_to)(const tm_strategy *strategy, const tm_type *type);
} device_harness;

extern const device_harness harness;
