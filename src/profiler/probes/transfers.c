#include "profiler/probes/transfers.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/size.h"
#include "base/threads.h"
#include "machine/system.h"

typedef struct run {
    const tm_transfers *transfers;
    tm_lock gate; // held until every thread exists
    double end;
    _Atomic int64_t claimed, done;
    atomic_int error;
} run;

typedef struct worker {
    run *run;
    tm_thread thread;
    uint64_t *buffer;
} worker;

static int transfer(const tm_transfers *transfers, uint64_t *buffer, int64_t index) {
    tm_random random = {(uint64_t)index + (transfers->writes ? 1U << 30 : 0)};
    const int64_t block = transfers->random ? tm_random_below(&random, transfers->file_blocks)
                                            : index % transfers->file_blocks;
    const size_t bytes = (size_t)transfers->block_bytes;
    // Blocks that are alike may be stored only once.
    for (size_t at = 0; transfers->writes && at < bytes; at += TM_DISK_BLOCK)
        buffer[at / sizeof *buffer] = tm_random_bits(&random);
    const int64_t moved = tm_system_transfer(transfers->file, transfers->writes, buffer, bytes,
                                             block * transfers->block_bytes);
    return moved < 0 ? errno : (size_t)moved == bytes ? 0 : transfers->writes ? ENOSPC : EIO;
}

static void work(void *argument) {
    const worker *worker = argument;
    run *run = worker->run;
    const tm_transfers *transfers = run->transfers;
    tm_lock_take(&run->gate);
    tm_lock_release(&run->gate);
    while (run->error == 0 && (run->claimed == 0 || tm_now() < run->end)) {
        const int64_t index = run->claimed++;
        if (index >= transfers->most_blocks) break;
        const int error = transfer(transfers, worker->buffer, transfers->done_blocks + index);
        if (error) run->error = error;
        else run->done++;
    }
}

static tunemul_status time_workers(tm_transfers *transfers, worker *workers, int count,
                                   double *gbps) {
    run run = {.transfers = transfers, .gate = TM_UNLOCKED};
    tm_lock_take(&run.gate);
    int started = 0;
    for (; started < count; started++) {
        workers[started].run = &run;
        workers[started].thread = (tm_thread){.work = work, .argument = &workers[started]};
        run.error = tm_thread_start(&workers[started].thread);
        if (run.error) break;
    }
    const double start = tm_now();
    run.end = start + transfers->seconds;
    tm_lock_release(&run.gate);
    for (int i = 0; i < started; i++) tm_thread_join(&workers[i].thread);
    transfers->done_blocks += run.done;
    if (!run.error && transfers->writes && tm_system_flush(transfers->file) != 0) run.error = errno;
    *gbps = 1e-9 * (double)(run.done * transfers->block_bytes) / (tm_now() - start);
    if (!run.error) return TUNEMUL_OK;
    const char *action = started < count ? "start a thread" : transfers->writes ? "write" : "read";
    return TM_FAIL(TUNEMUL_IO, "cannot %s: %s", action, strerror(run.error));
}

tunemul_status tm_run_transfers(tm_transfers *transfers, double *gbps) {
    const int count = (int)tm_min(transfers->threads, transfers->most_blocks);
    const size_t words = (size_t)transfers->block_bytes / sizeof(uint64_t);
    worker *workers = calloc((size_t)count, sizeof *workers);
    uint64_t *buffers =
        tm_allocate_aligned(TM_DISK_BLOCK, (size_t)(count * transfers->block_bytes));
    if (workers && buffers) {
        tm_random random = {(uint64_t)transfers->done_blocks}; // so that nothing compresses
        for (size_t i = 0; i < (size_t)count * words; i++) buffers[i] = tm_random_bits(&random);
        for (int i = 0; i < count; i++) workers[i].buffer = buffers + (size_t)i * words;
    }
    const tunemul_status status =
        workers && buffers ? time_workers(transfers, workers, count, gbps) : TM_OUT_OF_MEMORY();
    free(workers);
    tm_release(buffers);
    return status;
}
