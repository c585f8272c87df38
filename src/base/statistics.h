// Statistics that a few wild timings do not move.
#pragma once

#include <stddef.h>

// Sorts `values`, of which there must be at least one.
double tm_median(double *values, size_t count);
