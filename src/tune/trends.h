// Whether a strategy is worth measuring at larger batches.
#pragma once

#include "tune/timings.h"

// True if it was this many times behind at its last two batches, and is not catching up. The
// curve's strategy must be set.
bool tm_is_hopeless(const tm_timings *timings, const tm_curve *curve, double behind);
