// The disk probe: reads and writes past the page cache, in a file that has no name.
#pragma once

#include "machine/system.h"
#include "profiler/format/profile.h"
#include "profiler/watch.h"

typedef struct tm_disk_request {
    const char *folder;
    const char *readable; // a file in it, which is read if none can be written; may be NULL
    int threads;
    double seconds;
} tm_disk_request;

// Fails only if it is interrupted. Any other failure is recorded.
tunemul_status tm_probe_disk(const tm_disk_request *request, const tm_watch *watch,
                             tm_profile_disk *disk);

// Its second half, apart so that other file systems can be tested.
tunemul_status tm_probe_volume(const tm_disk_request *request, const tm_volume *volume,
                               const tm_watch *watch, tm_profile_disk *disk);
