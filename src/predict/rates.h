// A profiled device's rates, at sizes that were not measured. Each gives 0 where nothing is known.
#pragma once

#include "model/layers.h"
#include "profiler/format/profile.h"

// The rates of one device on the threads that all its cases were measured with.
typedef struct tm_rates {
    const tm_profile_device *device; // NULL for none, of which nothing is known
    int64_t threads;
} tm_rates;

// One of the type's matmuls, if any was measured.
const tm_device_rate *tm_rates_find(tm_rates rates, tunemul_type type);

// Whether one was at a batch of 1 or, with `batched`, at a larger one.
bool tm_rates_have_batch(tm_rates rates, tunemul_type type, bool batched);

// The type itself if it was measured, else the measured one that is nearest in size.
tunemul_type tm_rates_stand_in(tm_rates rates, tunemul_type type, double bytes_per_weight);

// The case of that type and batch, or of any batch for 0, whose matrix is most like the weight's.
// For an expert it is a case of experts, if the type has any.
const tm_device_rate *tm_nearest_rate(tm_rates rates, const tm_weight *weight, tunemul_type type,
                                      int64_t batch);

// For each value of such a matrix in that type, if it meets so many rows.
double tm_weight_seconds(tm_rates rates, const tm_weight *weight, tunemul_type type, double rows);

// The name of the operation whose cases time it.
const char *tm_recurrence_operation(const tm_recurrent *layer);

// For a batch of so many tokens, with the convolution before it.
double tm_recurrence_seconds(tm_rates rates, const tm_recurrent *layer, double tokens);

bool tm_rates_have_attention(tm_rates rates, tunemul_type type);

// For each key that a batch of so many queries sees, over all heads.
double tm_key_seconds(tm_rates rates, tunemul_type type, const tm_layer *layer, double queries);
