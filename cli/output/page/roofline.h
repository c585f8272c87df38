#pragma once

#include "profiler/format/profile.h"

// A chart of the device's matmuls, by their operations for each byte, under its bandwidth and its
// fastest rate. False, and nothing is drawn, if it has no measured matmul.
bool page_roofline(const tm_node *node, const tm_profile_device *device);
