// Weights that tunemul_pack has copied.
#pragma once

#include "tunemul.h"

// Weights in a device's memory. They may outlive their context.
typedef struct tm_resident tm_resident;
void tm_resident_free(tm_resident *resident);

struct tunemul_packed {
    const tunemul_context *context;
    tunemul_shape shape;
    int64_t w_batches[2];
    const struct tm_strategy *strategy; // whose layout the data has; NULL for dense rows
    tunemul_strides strides;            // of those rows
    void *data;
    tm_resident *resident; // those rows again, on a device; or NULL
};
