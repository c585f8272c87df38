// Timing blocks to or from a file. Its threads only wait, so they are not the context's, and there
// may be more of them than cores.
#pragma once

#include "base/status.h"

typedef struct tm_transfers {
    int file, threads;
    bool writes, random;
    int64_t block_bytes, file_blocks;
    // A run ends at whichever comes first, after at least one block.
    int64_t most_blocks;
    double seconds;
    int64_t done_blocks; // by all runs so far; a sequential one goes on from there
} tm_transfers;

// The time of writes includes flushing them.
tunemul_status tm_run_transfers(tm_transfers *transfers, double *gbps);
