// Statistics that a few wild timings do not move. Both need at least one value.
#pragma once

#include <stddef.h>

// Sorts `values`.
double tm_median(double *values, size_t count);

// The standard error of the median, from the median absolute deviation. Overwrites `values`.
double tm_median_error(double *values, size_t count);
