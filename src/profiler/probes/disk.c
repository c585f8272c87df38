#include "profiler/probes/disk.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "base/size.h"
#include "profiler/probes/transfers.h"

// Each of the two kinds of write stops at its own size.
enum { FILE_BYTES = 400 << 20, RANDOM_BYTES = 80 << 20, SMALLEST_FILE = 20 << 20 };
enum { SAMPLES = 5, CHUNK_BYTES = 1 << 20 };
_Static_assert(FILE_BYTES + RANDOM_BYTES <= 500 << 20, "the most that a profile may write");

typedef struct probe {
    const tm_disk_request *request;
    const tm_watch *watch;
    tm_profile_disk *disk;
    int file;
    int64_t bytes; // of the file that may be used
} probe;

static tunemul_status failure(const char *action) {
    return TM_FAIL(TUNEMUL_IO, "cannot %s: %s", action, strerror(errno));
}

// Sequential samples follow each other through the file. Fails as `rate` does.
static tunemul_status measure(probe *probe, bool writes, bool random, tm_rate *rate) {
    const int64_t block = random ? TM_DISK_BLOCK : CHUNK_BYTES;
    tm_transfers transfers = {
        .file = probe->file,
        .threads = probe->request->threads,
        .writes = writes,
        .random = random,
        .block_bytes = block,
        .file_blocks = probe->bytes / block,
        .most_blocks =
            tm_max(1, (random && writes ? RANDOM_BYTES : probe->bytes) / block / SAMPLES),
        .seconds = probe->request->seconds / (4 * SAMPLES)};
    const double end = tm_now() + probe->request->seconds / 2;
    double gbps[SAMPLES];
    size_t count = 0;
    tunemul_status status = TUNEMUL_OK;
    // A slow disk can take far longer to flush than it took to accept the writes.
    while (status == TUNEMUL_OK && count < SAMPLES && (count == 0 || tm_now() < end)) {
        status = tm_watch_go_on(probe->watch);
        if (status == TUNEMUL_OK) status = tm_run_transfers(&transfers, &gbps[count++]);
    }
    if (writes) probe->disk->written_bytes += transfers.done_blocks * block;
    // The rest has never been written, and would be read as zeros without the disk.
    if (writes && !random) probe->bytes = transfers.done_blocks * block;
    if (status == TUNEMUL_OK) tm_rate_set(rate, gbps, count);
    else tm_rate_miss(rate, tunemul_last_error());
    return status;
}

static tunemul_status bypass_cache(int file) {
    return tm_system_bypass_cache(file) == 0 ? TUNEMUL_OK : failure("get past the page cache");
}

static tunemul_status write_scratch(probe *probe) {
    tm_profile_disk *disk = probe->disk;
    if (!disk->read_only) probe->file = tm_system_open_scratch(disk->folder);
    disk->read_only |= probe->file < 0 && (errno == EACCES || errno == EPERM || errno == EROFS);
    if (disk->read_only) return TM_FAIL(TUNEMUL_IO, "the folder is read-only");
    if (probe->file < 0) return failure("make a file");
    // Half of the room is left to others.
    probe->bytes = tm_min(FILE_BYTES, disk->free_bytes / 2);
    if (probe->bytes < SMALLEST_FILE)
        return TM_FAIL(TUNEMUL_IO, "the folder has no room: it takes %d MiB",
                       2 * SMALLEST_FILE >> 20);
    probe->bytes = tm_min(probe->bytes, tm_system_largest_file());
    if (probe->bytes < SMALLEST_FILE)
        return TM_FAIL(TUNEMUL_IO, "this process may not write a file of %d MiB",
                       SMALLEST_FILE >> 20);
    TM_TRY(bypass_cache(probe->file));
    if (tm_system_reserve(probe->file, probe->bytes) != 0) return failure("make room for a file");
    return measure(probe, true, false, &disk->sequential_write_gbps);
}

static bool open_readable(probe *probe) {
    const char *path = probe->request->readable;
    if (probe->file >= 0) tm_system_close(probe->file);
    probe->file = path ? tm_system_open_solid(path, &probe->bytes) : -1;
    return probe->file >= 0 && probe->bytes >= SMALLEST_FILE &&
           bypass_cache(probe->file) == TUNEMUL_OK;
}

static void miss_all(tm_profile_disk *disk, const char *reason) {
    tm_rate_miss(&disk->sequential_read_gbps, reason);
    disk->sequential_write_gbps = disk->random_read_gbps = disk->random_write_gbps =
        disk->sequential_read_gbps;
}

static tunemul_status measure_all(probe *probe) {
    tm_profile_disk *disk = probe->disk;
    const tunemul_status written = write_scratch(probe);
    if (written == TUNEMUL_INTERRUPTED) return written;
    if (written != TUNEMUL_OK) {
        miss_all(disk, tunemul_last_error());
        if (!open_readable(probe)) return TUNEMUL_OK;
    }
    if (measure(probe, false, false, &disk->sequential_read_gbps) == TUNEMUL_INTERRUPTED ||
        measure(probe, false, true, &disk->random_read_gbps) == TUNEMUL_INTERRUPTED ||
        (written == TUNEMUL_OK &&
         measure(probe, true, true, &disk->random_write_gbps) == TUNEMUL_INTERRUPTED))
        return TUNEMUL_INTERRUPTED;
    return TUNEMUL_OK;
}

tunemul_status tm_probe_volume(const tm_disk_request *request, const tm_volume *volume,
                               const tm_watch *watch, tm_profile_disk *disk) {
    *disk = (tm_profile_disk){.threads = request->threads,
                              .free_bytes = volume->free_bytes,
                              .read_only = volume->read_only,
                              .memory_backed = volume->memory_backed};
    if (!tm_real_path(request->folder, disk->folder)) TM_SET_TEXT(disk->folder, request->folder);
    if (volume->memory_backed) {
        miss_all(disk, "the folder is in memory, not on a disk");
        return TUNEMUL_OK;
    }
    probe probe = {request, watch, disk, -1, 0};
    const tunemul_status status = measure_all(&probe);
    if (probe.file >= 0) tm_system_close(probe.file);
    return status;
}

tunemul_status tm_probe_disk(const tm_disk_request *request, const tm_watch *watch,
                             tm_profile_disk *disk) {
    tm_volume volume;
    if (tm_system_read_volume(request->folder, &volume) == 0)
        return tm_probe_volume(request, &volume, watch, disk);
    (void)failure("find the folder");
    *disk = (tm_profile_disk){.threads = request->threads, .free_bytes = TM_UNKNOWN};
    TM_SET_TEXT(disk->folder, request->folder);
    miss_all(disk, tunemul_last_error());
    return TUNEMUL_OK;
}
