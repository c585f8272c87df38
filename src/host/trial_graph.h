#pragma once

#include "base/status.h"

// Installs the stand-in, runs a small layer with it and without, and compares. It frees nothing,
// and the host may abort: it is for a process that ends afterwards.
tunemul_status trial_check_results(void);
