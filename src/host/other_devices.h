// The host's BLAS is asked first about every batch of 32 or more, so it is made to decline what we
// take. That, and keeping weights from being repacked, would hand a GPU batches that it did not
// get before. So the GPUs are made to decline just those.
#pragma once

#include "host/host.h"

// For the devices that the host has by now. Any number of calls do no harm.
void other_devices_adjust(void);

// Notes weights that the host would have repacked. False if there is no memory.
bool other_devices_keep_from_gpus(const gg_tensor *weights);
