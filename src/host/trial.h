// Trying the plug-in on a ggml that is newer than any it was tested with.
#pragma once

#include "base/status.h"

// Runs a small layer's operations on our kernels, and compares them with the host's own results.
// All of it happens in a child process, where a crash or a hang harms no one.
tunemul_status trial_run(void);
