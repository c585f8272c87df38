// What a tuner chooses for a shape, and why.
#pragma once

#include "cli/options/options.h"
#include "tune/tuner.h"

// A new object: the shape, its winners by batch and by range, and its measurements.
json_t *cli_describe_choices(const tm_tuner *tuner, tunemul_shape shape,
                             const cli_options *options);

// The largest batch at which the shape has times that this tuner can use; 0 if it has none.
int64_t cli_measured_batch(const tm_tuner *tuner, tunemul_shape shape);
