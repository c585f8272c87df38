// Measuring what a tuner lacks: which strategies race, at which batches, and what is kept.
#pragma once

#include "tune/tuner.h"

// As tunemul_tune, with options that were checked.
tunemul_status tm_tune(tm_tuner *tuner, const tunemul_shape *shapes, size_t count,
                       const tunemul_tune_options *options);
